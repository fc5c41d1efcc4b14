package commands

import (
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/spec"
)

func applyCommand() *cli.Command {
	return &cli.Command{
		Name: "apply", Usage: "store runtimes, runtime classes and Secrets, and submit jobs detached", ArgsUsage: "-f FILE",
		Flags:  []cli.Flag{namespaceFlag(), textFlag("file", "read a YAML or JSON `FILE`, or - for standard input", "f")},
		Action: action(0, 0, (*call).apply),
	}
}

func (c *call) apply() error {
	if !c.cli.IsSet("file") {
		return spec.Invalid("nothing to apply; write handcar apply -f FILE")
	}
	s, err := submissionFrom(c.cli.String("file"), c.cli.String("namespace"))
	if err == nil {
		err = applyFlags(spec.Flags{}, s)
	}
	if err != nil {
		return err
	}
	s.Console.Window = windowSize()
	jobs, err := c.runner.Submit(s)
	if err != nil {
		return err
	}
	for _, runtime := range s.Bundle.Runtimes {
		remark("applied %s %s", runtime.Kind, runtime.ID)
	}
	for _, class := range s.Bundle.Classes {
		remark("applied %s %s%s", spec.KindRuntimeClass, class.Name,
			when(len(class.ClusterOnly) > 0, "; these have a meaning only on a cluster: "+strings.Join(class.ClusterOnly, ", ")))
	}
	for _, secret := range s.Bundle.Secrets {
		remark("applied %s %s", spec.KindSecret, secret.ID)
	}
	return c.announce(jobs)
}
