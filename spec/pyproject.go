package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// WithProjectDefaults returns f with the [tool.handcar] table of a pyproject.toml behind it. The
// fields of f stay as they are: Apply uses a default only where neither a flag nor the manifest speaks.
func (f Flags) WithProjectDefaults(pyprojectPath string) (Flags, error) {
	table, err := readProjectDefaults(pyprojectPath)
	if err != nil || len(table) == 0 {
		return f, err
	}
	d := &Flags{}
	targets := map[string]any{
		"runtime": &d.Runtime, "python": &d.Python, "base-env": &d.BaseEnv, "index-strategy": &d.IndexStrategy,
		"dataset": &d.Dataset, "model": &d.Model,
		"nodes": &d.Nodes, "procs": &d.Procs, "gpus": &d.GPUs, "cpus": &d.CPUs, "memory": &d.Memory,
		"deadline": &d.Deadline, "grace": &d.Grace, "retries": &d.Retries, "priority": &d.Priority, "resume-args": &d.ResumeArgs,
		"with": &d.With, "requirements": &d.Requirements, "index-url": &d.IndexURLs, "find-links": &d.FindLinks,
		"extra": &d.Extras, "group": &d.Groups, "ignore": &d.Ignore, "env": &d.Env, "label": &d.Labels, "metric": &d.Metrics,
		"on":      new(string), // see DefaultDestination
		"offline": &d.Offline, "in-place": &d.InPlace, "exclude": &d.Exclude, "share": &d.Share, "slurm": &d.Slurm,
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		target, known := targets[key]
		if !known {
			return f, Invalid("%s: tool.handcar.%s: not a project default; %s", pyprojectPath, key, Suggest(key, slices.Collect(maps.Keys(targets))))
		}
		if err := setDefault(target, key, table[key]); err != nil {
			return f, Invalid("%s: tool.handcar.%s: %w", pyprojectPath, key, err)
		}
	}
	dir, err := filepath.Abs(filepath.Dir(pyprojectPath))
	if err != nil {
		return f, err
	}
	d.anchorPaths(dir)
	f.defaults, f.defaultsFile = d, pyprojectPath
	return f, nil
}

// DefaultDestination returns what a pyproject.toml gives for --on, which commands of every kind follow.
func DefaultDestination(pyprojectPath string) (destination string, err error) {
	table, err := readProjectDefaults(pyprojectPath)
	if value, given := table["on"]; given {
		if err := setDefault(&destination, "on", value); err != nil {
			return "", Invalid("%s: tool.handcar.on: %w", pyprojectPath, err)
		}
	}
	return destination, err
}

func readProjectDefaults(pyprojectPath string) (map[string]any, error) {
	data, err := os.ReadFile(pyprojectPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, Invalid("read the project's defaults: %w", err)
	}
	if !bytes.Contains(data, []byte("handcar")) {
		return nil, nil
	}
	var file struct {
		Tool struct{ Handcar map[string]any }
	}
	if _, err := toml.Decode(string(data), &file); err != nil {
		return nil, Invalid("%s: %w", pyprojectPath, err)
	}
	return file.Tool.Handcar, nil
}

func setDefault(target any, key string, value any) (err error) {
	switch target := target.(type) {
	case *bool:
		*target, err = parseBool(fmt.Sprint(value))
	case *string:
		*target, err = flagText(key, value)
	case *[]string:
		*target, err = flagTexts(key, value)
	}
	return err
}

func flagText(key string, value any) (string, error) {
	switch value.(type) {
	case string, int64, bool:
		return fmt.Sprint(value), nil
	case float64:
		if key == "gpus" || key == "cpus" {
			return fmt.Sprint(value), nil
		}
		return "", errors.New("put the number in quotes, since TOML reads 3.10 as 3.1")
	}
	return "", errors.New("expected text or a number")
}

// flagTexts takes one value, an array, or a table for the flags that are written K=V.
func flagTexts(key string, value any) ([]string, error) {
	prefixes, values := []string(nil), []any{value}
	if array, ok := value.([]any); ok {
		values = array
	} else if table, ok := value.(map[string]any); ok && (key == "env" || key == "label" || key == "metric") {
		prefixes, values = slices.Sorted(maps.Keys(table)), nil
		for _, name := range prefixes {
			values = append(values, table[name])
		}
	}
	texts := make([]string, len(values))
	for i, value := range values {
		text, err := flagText(key, value)
		if err != nil {
			return nil, err
		}
		if texts[i] = text; prefixes != nil {
			texts[i] = prefixes[i] + "=" + text
		}
	}
	return texts, nil
}

// anchorPaths makes the relative paths among the flags start from dir.
func (f *Flags) anchorPaths(dir string) {
	anchor := func(p *string) {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(*p, "~/") {
			*p = home + (*p)[1:]
		} else if *p != "" && !filepath.IsAbs(*p) && !strings.Contains(*p, "://") {
			*p = filepath.Join(dir, *p)
		}
	}
	anchor(&f.BaseEnv)
	anchor(&f.Dataset)
	anchor(&f.Model)
	if strings.Contains(f.Python, "/") {
		anchor(&f.Python)
	}
	for _, paths := range [][]string{f.Requirements, f.FindLinks, f.IndexURLs, f.Exclude, f.Share} {
		for i := range paths {
			anchor(&paths[i])
		}
	}
	for i, requirement := range f.With {
		if name, _, _ := strings.Cut(requirement, " "); strings.HasPrefix(name, ".") || strings.Contains(name, "/") && !strings.Contains(name, "@") {
			anchor(&f.With[i])
		}
	}
}
