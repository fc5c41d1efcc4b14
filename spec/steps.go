package spec

import (
	"strconv"
	"strings"
)

const nodePrefix = "node-"

// SlurmLog is the log of what Slurm itself says of a job. It lies beside those of the steps.
const SlurmLog = "slurm"

// NodeStep names the step of a node.
func NodeStep(node int) string { return nodePrefix + strconv.Itoa(node) }

// IsNodeStep reports whether NodeStep gives this name to some node.
func IsNodeStep(name string) bool {
	node, err := strconv.Atoi(strings.TrimPrefix(name, nodePrefix))
	return err == nil && node >= 0 && name == NodeStep(node)
}

// Initializers returns the job's initializers by step.
func (j Job) Initializers() map[string]Initializer {
	found := map[string]Initializer{}
	for step, init := range map[string]*Initializer{StepDataset: j.Dataset, StepModel: j.Model} {
		if init != nil {
			found[step] = *init
		}
	}
	return found
}
