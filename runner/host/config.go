// Package host holds the settings of this machine, as `handcar config` shows them.
package host

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
)

// Config is what the host offers to jobs: detected, unless `config set` says otherwise.
type Config struct {
	MilliCPU, Memory int64
	// GPUs is nil when they are to be detected.
	GPUs []int
	// GPUIgnore holds the names and IDs of processes that never make a GPU busy, or "all".
	GPUIgnore []string
	// Notify is a shell command to run whenever a job ends.
	Notify string
	// InputBudget is how many bytes of a job's project, dataset and model are stored at submit.
	InputBudget int64
	// NoMounts keeps jobs out of private mounts, as if the host had none.
	NoMounts bool
	// NoImportAhead starts every job cold.
	NoImportAhead bool
}

const defaultInputBudget = 10 << 30

// Keys lists what `config set` takes.
func Keys() []string {
	return []string{"cpus", "memory", "gpus", "gpu-ignore", "notify", "input-budget", "mounts", "import-ahead"}
}

// CheckKey refuses a key that is not one of Keys.
func CheckKey(key string) error {
	if !slices.Contains(Keys(), key) {
		return spec.Invalid("%q is not a setting; use one of %s", key, strings.Join(Keys(), ", "))
	}
	return nil
}

func (c *Config) set(key, value string) (err error) {
	switch key {
	case "cpus":
		c.MilliCPU, err = spec.ParseMilliCPU(value)
	case "memory":
		c.Memory, err = spec.ParseMemory(value)
	case "gpus":
		c.GPUs, err = parseGPUs(value)
	case "gpu-ignore":
		for entry := range strings.SplitSeq(value, ",") {
			if entry = strings.TrimSpace(entry); entry != "" {
				c.GPUIgnore = append(c.GPUIgnore, entry)
			}
		}
	case "notify":
		c.Notify = value
	case "input-budget":
		c.InputBudget, err = spec.ParseMemory(value)
	case "mounts":
		c.NoMounts, err = isOff(value)
	case "import-ahead":
		c.NoImportAhead, err = isOff(value)
	}
	if err == nil && (c.MilliCPU == 0 || c.Memory == 0) {
		err = errors.New("no job could run with none; give more than 0")
	}
	if err != nil {
		return spec.Invalid("setting %s to %q: %v", key, value, err)
	}
	return nil
}

func isOff(value string) (bool, error) {
	if value != "off" && value != "auto" {
		return false, errors.New("give auto or off")
	}
	return value == "off", nil
}

func parseGPUs(value string) ([]int, error) {
	indexes := []int{}
	if value == "none" {
		return indexes, nil
	}
	for entry := range strings.SplitSeq(value, ",") {
		index, err := strconv.Atoi(strings.TrimSpace(entry))
		if err != nil || index < 0 || slices.Contains(indexes, index) {
			return nil, errors.New("list each device's index once, as in 0,1,2,3, or write none")
		}
		indexes = append(indexes, index)
	}
	return indexes, nil
}

// Read returns the settings in force.
func Read(reader store.Reader) (Config, error) {
	memory, err := proc.HostMemory()
	if err != nil {
		return Config{}, err
	}
	config := Config{MilliCPU: 1000 * int64(proc.HostCPUs()), Memory: memory, InputBudget: defaultInputBudget}
	settings, err := reader.Settings()
	for key, value := range settings {
		err = errors.Join(err, config.set(key, value))
	}
	return config, err
}

// CheckSetting refuses a key or a value that Read would not take. An empty value stands for the default.
func CheckSetting(key, value string) error {
	if err := CheckKey(key); err != nil || value == "" {
		return err
	}
	return (&Config{MilliCPU: 1, Memory: 1}).set(key, value)
}
