package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// wandbDistributions gives the keys that each distribution takes.
func wandbDistributions() map[string]string {
	return map[string]string{
		"constant": "value", "categorical": "values", "categorical_w_probabilities": "values probabilities",
		"int_uniform": "min max", "uniform": "min max", "q_uniform": "min max q",
		"log_uniform": "min max", "log_uniform_values": "min max", "q_log_uniform": "min max q", "q_log_uniform_values": "min max q",
		"inv_log_uniform": "min max", "inv_log_uniform_values": "min max",
		"normal": "mu sigma", "q_normal": "mu sigma q", "log_normal": "mu sigma", "q_log_normal": "mu sigma q",
		"beta": "a b", "q_beta": "a b q",
	}
}

// readWandbParameters adds the parameters under a mapping, nested ones by a dotted name.
func (s *Sweep) readWandbParameters(parent wandbFields, above []string) error {
	if !parent.has("parameters") || len(parent.nodes["parameters"].Content) == 0 && parent.nodes["parameters"].Kind == yaml.MappingNode {
		return parent.invalid("parameters", "missing; give at least one, such as lr: {values: [0.1, 0.01]}")
	}
	all, err := parent.wandbFields(parent.nodes["parameters"], fieldPath(parent.path, "parameters"))
	if err != nil {
		return err
	}
	for _, key := range all.order {
		path := append(slices.Clone(above), key)
		f, err := all.wandbFields(all.nodes[key], fieldPath(all.path, key),
			"parameters", "distribution", "value", "values", "probabilities", "min", "max", "q", "mu", "sigma", "a", "b")
		if err != nil {
			return err
		}
		if len(f.nodes) == 1 && f.has("parameters") {
			if err := s.readWandbParameters(f, path); err != nil {
				return err
			}
			continue
		}
		p, err := f.parameter(strings.Join(path, "."))
		if err != nil {
			return err
		}
		if above != nil {
			p.Keys = path
		}
		if s.Algorithm == Grid && p.count() == 0 {
			return f.invalid("", "a grid cannot cover this range; list its values, or use the method random or bayes")
		}
		if err := s.add(p); err != nil {
			return f.invalid("", "%v", err)
		}
	}
	return nil
}

// distribution is the one that the parameter names, or that its keys imply.
func (f wandbFields) distribution() (name string, err error) {
	if err := f.read(map[string]func(string) error{"distribution": into(&name, parseText)}); err != nil {
		return "", err
	}
	switch {
	case name != "" && name != "categorical":
	case f.nodes["value"] != nil:
		name = "constant"
	case f.has("probabilities"):
		name = "categorical_w_probabilities"
	case f.has("values") || name != "":
		name = "categorical"
	case !f.has("min") || !f.has("max"):
		return "", f.invalid("", "give a value, values, a min and a max, or a distribution")
	case !strings.ContainsAny(f.nodes["min"].Value+f.nodes["max"].Value, ".eE"):
		name = "int_uniform"
	default:
		name = "uniform"
	}
	known := wandbDistributions()
	keys := strings.Fields(known[name])
	if len(keys) == 0 {
		return "", f.invalid("distribution", "%q is not a distribution; %s", name, Suggest(name, slices.Collect(maps.Keys(known))))
	}
	for _, key := range f.order {
		if key != "distribution" && !slices.Contains(keys, key) {
			return "", f.invalid(key, "the distribution %s takes only %s", name, strings.Join(keys, ", "))
		}
	}
	for _, key := range keys {
		if !f.has(key) && slices.Contains([]string{"min", "max", "values", "probabilities"}, key) || key == "value" && f.nodes[key] == nil {
			return "", f.invalid(key, "missing; the distribution %s needs it", name)
		}
	}
	return name, nil
}

func (f wandbFields) parameter(name string) (p Parameter, err error) {
	distribution, err := f.distribution()
	if p.Name = name; err != nil {
		return p, err
	}
	if distribution == "constant" || strings.HasPrefix(distribution, "categorical") {
		return p, f.readChoices(&p)
	}
	var low, high float64
	normal, beta := Normal{Deviation: 1}, Beta{1, 1}
	distribution, quantized := strings.CutPrefix(distribution, "q_")
	if quantized {
		p.Step = 1
	}
	if err := f.read(map[string]func(string) error{
		"min": into(&low, parseNumber), "max": into(&high, parseNumber), "q": into(&p.Step, parseAbove(0)),
		"mu": into(&normal.Mean, parseNumber), "sigma": into(&normal.Deviation, parseAbove(0)),
		"a": into(&beta.A, parseShape), "b": into(&beta.B, parseShape),
	}); err != nil {
		return p, err
	}
	if low > high {
		return p, f.invalid("", "min %g is above max %g; put the lower end in min", low, high)
	}
	p.Log, p.Integer = strings.Contains(distribution, "log"), distribution == "int_uniform"
	switch distribution {
	case "normal", "log_normal":
		p.Normal = &normal
		return p, nil
	case "beta":
		p.Beta, low, high = &beta, 0, 1
	case "log_uniform": // its bounds are exponents
		low, high = math.Exp(low), math.Exp(high)
	case "inv_log_uniform":
		low, high = math.Exp(-high), math.Exp(-low)
	}
	write := func(end float64) string { return strconv.FormatFloat(end, 'g', -1, 64) }
	if low == high {
		return Parameter{Name: name, Choices: []string{strconv.FormatFloat(low, 'f', -1, 64)}}, nil
	}
	if err := p.setRange(write(low), write(high)); err != nil {
		if strings.HasSuffix(distribution, "log_uniform") {
			err = fmt.Errorf("%w; the min and max of %s are exponents, and those of %[2]s_values are the values", err, distribution)
		}
		return p, f.invalid("", "%v", err)
	}
	return p, nil
}

func parseShape(text string) (float64, error) {
	const largest = 10_000
	shape, err := parseAbove(0)(text)
	if shape > largest {
		err = fmt.Errorf("%s is over the limit of %d", text, largest)
	}
	return shape, err
}

func (f wandbFields) readChoices(p *Parameter) error {
	key, items := "value", []*yaml.Node{f.nodes["value"]}
	if list := f.nodes["values"]; list != nil {
		if key, items = "values", list.Content; list.Kind != yaml.SequenceNode || len(items) == 0 {
			return f.invalid(key, "expected a list of one or more values, such as [16, 32]")
		}
	}
	weights, err := f.weights(len(items))
	if err != nil {
		return f.invalid("probabilities", "%v", err)
	}
	for i, item := range items {
		value, err := f.configValue(item, fieldPath(f.path, key))
		if err != nil {
			return err
		}
		// A value that is listed twice is as likely as both together.
		if earlier := slices.Index(p.Choices, value.text()); earlier >= 0 {
			p.Weights[earlier] += weights[i]
		} else if weights[i] > 0 {
			p.Choices, p.Weights = append(p.Choices, value.text()), append(p.Weights, weights[i])
		}
	}
	if slices.Min(p.Weights) == slices.Max(p.Weights) {
		p.Weights = nil
	}
	return nil
}

// weights returns each value's share of the draws.
func (f wandbFields) weights(count int) ([]float64, error) {
	if count > MaxTrials {
		return nil, fmt.Errorf("a parameter takes up to %d values", MaxTrials)
	}
	weights, list := slices.Repeat([]float64{1}, count), cmp.Or(f.nodes["probabilities"], &yaml.Node{})
	if f.has("probabilities") && (list.Kind != yaml.SequenceNode || len(list.Content) != count) {
		return nil, fmt.Errorf("expected a list of %d numbers, one for each value", count)
	}
	total := 0.0
	for i := range weights {
		if f.has("probabilities") {
			var err error
			if weights[i], err = parseNumber(dealias(list.Content[i]).Value); err != nil || weights[i] < 0 {
				return nil, cmp.Or(err, errors.New("a probability cannot be negative"))
			}
		}
		total += weights[i]
	}
	if total == 0 {
		return nil, errors.New("all are 0, so no value could be drawn")
	}
	for i := range weights {
		weights[i] /= total
	}
	return weights, nil
}
