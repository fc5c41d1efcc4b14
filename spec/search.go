package spec

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	parameterPrefix = "KUBEFLOW_TRAINER_OPT_"
	nameCharacters  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	maxParameters   = 100
	// maxEnd keeps a range of whole numbers exact in a float.
	maxEnd = 1e15
)

// Parameter is one thing that a sweep varies, over Choices or else from Min to Max, both included.
type Parameter struct {
	Name    string   `json:"name"`
	Choices []string `json:"choices,omitempty"`
	Min     *float64 `json:"min,omitempty"`
	Max     *float64 `json:"max,omitempty"`
	// Log draws each order of magnitude equally often.
	Log     bool `json:"log,omitempty"`
	Integer bool `json:"integer,omitempty"`

	// Only a W&B file gives the rest. Weights holds each choice's share of the draws, and a value is rounded
	// to a multiple of Step.
	Weights []float64 `json:"weights,omitempty"`
	Step    float64   `json:"step,omitempty"`
	// Keys is the way to a nested parameter in wandb.config.
	Keys []string `json:"keys,omitempty"`
	// Normal takes the place of Min and Max. With Log, it is the distribution of the value's logarithm.
	Normal *Normal `json:"normal,omitempty"`
	// Beta draws from 0 to 1 by a beta distribution.
	Beta *Beta `json:"beta,omitempty"`
}

// Normal is a normal distribution.
type Normal struct {
	Mean      float64 `json:"mean"`
	Deviation float64 `json:"deviation"`
}

// Beta is a beta distribution.
type Beta struct {
	A float64 `json:"a"`
	B float64 `json:"b"`
}

// Variable is the name under which Kubeflow passes the parameter.
func (p Parameter) Variable() string {
	return parameterPrefix + strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToUpper(p.Name))
}

// parseParameter reads NAME=A,B or NAME=LOW..HIGH or NAME=log:LOW..HIGH. An empty choice makes a switch.
func parseParameter(text string) (Parameter, error) {
	name, values, _ := strings.Cut(text, "=")
	p := Parameter{Name: name}
	ends, log := strings.CutPrefix(values, "log:")
	low, high, _ := strings.Cut(ends, "..")
	if first, _, listed := strings.Cut(low, ","); log && listed {
		if _, err := strconv.ParseFloat(first, 64); err == nil {
			return p, fmt.Errorf("%q has a comma where a range has two dots; write %s=log:LOW..HIGH", text, name)
		}
	}
	if _, err := strconv.ParseFloat(low, 64); err != nil || !log && low == ends {
		if p.Choices = splitChoices(values); values == "" {
			return p, fmt.Errorf("%q lacks a value; write NAME=A,B or NAME=LOW..HIGH", text)
		}
		return p, nil
	}
	if values == "0..1" {
		return p, fmt.Errorf("%q could mean two things; write %s=0,1 for those two values, or %[2]s=0.0..1.0 for all between", text, name)
	}
	if strings.Contains(ends, "...") {
		return p, fmt.Errorf("%q has three dots in a row; write a range such as 0.1..0.5", text)
	}
	p.Log, p.Integer = log, !strings.ContainsAny(low+high, ".eE")
	err := p.setRange(low, high)
	return p, err
}

// splitChoices cuts at each comma that is neither inside brackets, as in [64,64], nor written \,.
func splitChoices(text string) (choices []string) {
	depth, start := 0, 0
	for i, letter := range text {
		switch {
		case strings.ContainsRune("([{", letter) && strings.ContainsAny(text[i:], ")]}"):
			depth++
		case strings.ContainsRune(")]}", letter):
			depth = max(0, depth-1)
		case letter == ',' && depth == 0 && !strings.HasSuffix(text[:i], `\`):
			choices, start = append(choices, text[start:i]), i+1
		}
	}
	choices = append(choices, text[start:])
	for i, choice := range choices {
		choices[i] = strings.ReplaceAll(choice, `\,`, ",")
	}
	return choices
}

func (p *Parameter) setRange(low, high string) error {
	var ends [2]float64
	for i, text := range []string{low, high} {
		end, err := strconv.ParseFloat(text, 64)
		if err != nil || !(math.Abs(end) <= maxEnd) {
			return fmt.Errorf("%q cannot end the range of %s; give a number, no further from 0 than %g", text, p.Name, maxEnd)
		}
		if ends[i] = end; p.Integer && end != math.Trunc(end) {
			return fmt.Errorf("%s is a range of whole numbers, which cannot end at %s", p.Name, text)
		}
	}
	switch p.Min, p.Max = &ends[0], &ends[1]; {
	case *p.Min >= *p.Max:
		return fmt.Errorf("the range of %s runs from %s to %s; put the lower end first, and a higher one second", p.Name, low, high)
	case p.Log && *p.Min <= 0:
		return fmt.Errorf("the log range of %s starts at %s; start it above 0", p.Name, low)
	}
	return nil
}

// add checks a parameter, by itself and against the sweep's others.
func (s *Sweep) add(p Parameter) error {
	switch i := slices.IndexFunc(s.Parameters, func(other Parameter) bool { return other.Variable() == p.Variable() }); {
	case p.Name == "" || p.Name[0] == '-' || strings.Trim(p.Name, nameCharacters) != "":
		return fmt.Errorf("%q cannot name a parameter; use letters, digits, _, dots and inner hyphens, such as lr", p.Name)
	case i >= 0:
		return fmt.Errorf("%s and %s would both be %s; give each parameter once, with all its values", s.Parameters[i].Name, p.Name, p.Variable())
	case len(s.Parameters) == maxParameters:
		return fmt.Errorf("a sweep takes up to %d parameters", maxParameters)
	}
	seen := map[string]bool{}
	for _, choice := range p.Choices {
		if seen[choice] {
			return fmt.Errorf("%s has the value %q twice; keep one", p.Name, choice)
		}
		seen[choice] = true
	}
	s.Parameters = append(s.Parameters, p)
	return nil
}
