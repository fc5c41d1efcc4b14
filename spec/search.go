package spec

import (
	"fmt"
	"math"
	"math/rand/v2"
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
}

// Variable is the name under which Kubeflow passes the parameter.
func (p Parameter) Variable() string {
	return parameterPrefix + strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToUpper(p.Name))
}

// parseParameter reads NAME=A,B or NAME=LOW..HIGH or NAME=log:LOW..HIGH.
func parseParameter(text string) (Parameter, error) {
	name, values, _ := strings.Cut(text, "=")
	p := Parameter{Name: name}
	ends, log := strings.CutPrefix(values, "log:")
	low, high, _ := strings.Cut(ends, "..")
	if _, err := strconv.ParseFloat(low, 64); err != nil || !log && low == ends {
		p.Choices = splitChoices(values)
		if slices.Contains(p.Choices, "") {
			return p, fmt.Errorf("%q lacks a value; write NAME=A,B or NAME=LOW..HIGH", text)
		}
		return p, nil
	}
	if ends == "0..1" {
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

// count is the number of values that a grid would try, or 0 for a range that it cannot cover.
func (p Parameter) count() int {
	if p.Integer && !p.Log {
		return int(*p.Max-*p.Min) + 1
	}
	return len(p.Choices)
}

func (p Parameter) at(i int) string {
	if p.Integer {
		return strconv.Itoa(int(*p.Min) + i)
	}
	return p.Choices[i]
}

// quantile is the value at a fraction of the way through the parameter's space, from 0 to below 1.
func (p Parameter) quantile(fraction float64) string {
	if count := p.count(); count > 0 {
		return p.at(min(int(fraction*float64(count)), count-1))
	}
	low, high := *p.Min, *p.Max
	if p.Integer {
		high++ // since the value is rounded down
	}
	// The conversions stop the compiler from fusing operations, which would vary by processor.
	value := low + float64(fraction*(high-low))
	if p.Log {
		value = math.Exp(math.Log(low) + float64(fraction*(math.Log(high)-math.Log(low))))
	}
	if p.Integer {
		return strconv.Itoa(int(min(max(value, low), *p.Max)))
	}
	// Short enough to read and type, with more digits for a narrow range such as 0.999..0.9999.
	digits := 5 + int(math.Log10(max(1, math.Abs(high)/(high-low), math.Abs(low)/(high-low))))
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // it reads what it wrote
	return strconv.FormatFloat(min(max(value, low), high), 'g', -1, 64)
}

// Combinations counts the different trials that there could be, up to one more than MaxTrials.
func (s *Sweep) Combinations() int {
	product := 1
	for _, p := range s.Parameters {
		count := p.count()
		if p.Integer {
			count = int(*p.Max-*p.Min) + 1
		} else if count == 0 {
			count = MaxTrials + 1
		}
		product = min(product*min(count, MaxTrials+1), MaxTrials+1)
	}
	return product
}

// useRandom picks a seed if there is none, so that every search can be repeated.
func (s *Sweep) useRandom() {
	if s.Algorithm = Random; s.Seed == nil {
		s.Seed = new(rand.Int64N(1_000_000))
	}
}

// draw returns each trial's values, in the order of the parameters.
func (s *Sweep) draw() (trials [][]string) {
	if s.Algorithm == Random {
		return s.drawRandom()
	}
	for number := range s.NumTrials {
		values := make([]string, len(s.Parameters))
		for i, p := range slices.Backward(s.Parameters) {
			values[i], number = p.at(number%p.count()), number/p.count()
		}
		trials = append(trials, values)
	}
	return trials
}

// drawRandom repeats a combination only when it can find no new one. More trials from the same seed
// begin with the same ones.
func (s *Sweep) drawRandom() (trials [][]string) {
	// Unlike Rand's methods, a PCG's own output is fixed for good.
	source, seen, combinations := rand.NewPCG(uint64(*s.Seed), 0), map[string]bool{}, s.Combinations()
	for spare := 200 * MaxTrials; len(trials) < s.NumTrials; {
		values := make([]string, len(s.Parameters))
		for i, p := range s.Parameters {
			values[i] = p.quantile(float64(source.Uint64()>>11) / (1 << 53))
		}
		key := strings.Join(values, "\x00")
		if seen[key] && len(seen) < combinations && spare > 0 {
			spare--
			continue
		}
		seen[key], trials = true, append(trials, values)
	}
	return trials
}
