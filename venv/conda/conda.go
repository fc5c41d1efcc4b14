// Package conda makes the environment that an environment.yml describes, with micromamba, mamba or conda.
//
// Parse reads the file. Tool.Solve creates an environment from it, and Installed lists what that
// holds. The list is its lock: Tool.Install creates the same environment again, with no solver.
package conda

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Spec is the conda part of an environment.yml.
type Spec struct {
	// File is its path, for messages.
	File      string            `json:"file"`
	Channels  []string          `json:"channels,omitempty"`
	Packages  []string          `json:"packages"`
	Variables map[string]string `json:"variables,omitempty"`
}

// Parse returns the conda part of an environment.yml, and the lines of its pip section.
func Parse(text string) (spec Spec, pip []string, err error) {
	var file struct {
		Channels     []string
		Dependencies []yaml.Node
		Variables    map[string]string
	}
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return spec, nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	spec.Channels, spec.Variables = file.Channels, file.Variables
	for _, item := range file.Dependencies {
		var section map[string][]string
		if item.Decode(&section) == nil && item.Kind == yaml.MappingNode && len(section) == 1 {
			if lines, isPip := section["pip"]; isPip {
				pip = append(pip, lines...)
				continue
			}
		}
		if item.Kind != yaml.ScalarNode || item.Tag != "!!str" || strings.HasPrefix(item.Value, "-") {
			return spec, nil, fmt.Errorf("line %d: a dependency must be a package, such as numpy=2.1, or a list under pip", item.Line)
		}
		spec.Packages = append(spec.Packages, item.Value)
	}
	return spec, pip, nil
}

// Names reports whether the spec asks for the package by name.
func (s Spec) Names(name string) bool {
	return slices.ContainsFunc(s.Packages, func(line string) bool { return nameIn(line) == name })
}

// With returns the spec with the package's line in place of its own.
func (s Spec) With(line string) Spec {
	s.Packages = append(slices.DeleteFunc(slices.Clone(s.Packages), func(own string) bool { return nameIn(own) == nameIn(line) }), line)
	return s
}

func nameIn(line string) string {
	if _, rest, hasChannel := strings.Cut(line, "::"); hasChannel {
		line = rest
	}
	return strings.ToLower(line[:strings.IndexAny(line+" ", " =<>!~[")])
}
