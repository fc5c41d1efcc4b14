package runner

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
	// Notify is a shell command to run whenever a job ends.
	Notify string
}

// ConfigKeys lists what `config set` takes.
func ConfigKeys() []string { return []string{"cpus", "memory", "gpus", "notify"} }

// CheckConfigKey refuses a key that is not one of ConfigKeys.
func CheckConfigKey(key string) error {
	if !slices.Contains(ConfigKeys(), key) {
		return spec.Invalid("%q is not a setting; use one of %s", key, strings.Join(ConfigKeys(), ", "))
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
	case "notify":
		c.Notify = value
	}
	if err == nil && (c.MilliCPU == 0 || c.Memory == 0) {
		err = errors.New("no job could run with none; give more than 0")
	}
	if err != nil {
		return spec.Invalid("setting %s to %q: %v", key, value, err)
	}
	return nil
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

func readConfig(reader store.Reader) (Config, error) {
	memory, err := proc.HostMemory()
	if err != nil {
		return Config{}, err
	}
	config := Config{MilliCPU: 1000 * int64(proc.HostCPUs()), Memory: memory}
	settings, err := reader.Settings()
	for key, value := range settings {
		err = errors.Join(err, config.set(key, value))
	}
	return config, err
}

// Config returns the settings in force.
func (r *Runner) Config() (Config, error) { return readConfig(r.Reader) }

// SetConfig stores a setting, or with an empty value returns it to its default. It applies at once
// to the jobs that wait.
func (r *Runner) SetConfig(key, value string) error {
	if err := CheckConfigKey(key); err != nil {
		return err
	}
	if value != "" {
		if err := (&Config{MilliCPU: 1, Memory: 1}).set(key, value); err != nil {
			return err
		}
	}
	return r.change(func(c *change) error { return c.SetSetting(key, value) })
}
