package spec

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

// A W&B sweep file becomes an ordinary sweep, and a template that does what `wandb agent` would: it runs the
// file's command, and gives wandb.config the trial's values. Nothing is sent to W&B.

// wandbFields reads one mapping of the file.
type wandbFields struct {
	origin
	path  string
	order []string
	nodes map[string]*yaml.Node
}

// wandbFields refuses a key that is not among the known ones, if any are given.
func (o origin) wandbFields(n *yaml.Node, path string, known ...string) (wandbFields, error) {
	f := wandbFields{origin: o, path: path, nodes: map[string]*yaml.Node{}}
	entries, err := o.entries(n, path)
	for _, e := range entries {
		key := e.key.Value
		if o.lines[fieldPath(path, key)] = e.key.Line; known != nil && !slices.Contains(known, key) {
			return f, f.invalid(key, "unknown key; %s", Suggest(key, known))
		}
		f.order, f.nodes[key] = append(f.order, key), e.value
	}
	return f, err
}

func (f wandbFields) invalid(key, format string, args ...any) error {
	return f.origin.invalid(strings.TrimSuffix(fieldPath(f.path, key), "."), format, args...)
}

func (f wandbFields) has(key string) bool {
	return f.nodes[key] != nil && f.nodes[key].ShortTag() != "!!null"
}

// read hands each key's value, if it has one, to its reader.
func (f wandbFields) read(readers map[string]func(string) error) error {
	for _, key := range slices.Sorted(maps.Keys(readers)) {
		if !f.has(key) {
			continue
		}
		if f.nodes[key].Kind != yaml.ScalarNode {
			return f.invalid(key, "expected one value, found a list or a mapping")
		}
		if err := readers[key](f.nodes[key].Value); err != nil {
			return f.invalid(key, "%v", err)
		}
	}
	return nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !(math.Abs(number) <= maxEnd) {
		return 0, fmt.Errorf("%q is not a number such as 0.001 or 1e-3, no further from 0 than %g", text, maxEnd)
	}
	return number, nil
}

func parseAbove(lowest float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		number, err := parseNumber(text)
		if err == nil && number <= lowest {
			err = fmt.Errorf("%s is too small; give a number above %g", text, lowest)
		}
		return number, err
	}
}

// ReadWandbSweep returns the sweep of a W&B file, for Complete, and the job that its trials are made from.
// environ gives the values of ${envvar:NAME}.
func ReadWandbSweep(r io.Reader, source string, environ []string) (*Sweep, *Manifest, error) {
	documents, err := parseFile(r, source)
	if err != nil {
		return nil, nil, err
	}
	documents = slices.DeleteFunc(documents, func(n *yaml.Node) bool { return n.ShortTag() == "!!null" })
	if len(documents) != 1 {
		return nil, nil, Invalid("%s holds %d documents; a W&B sweep file has one, with method and parameters", source, len(documents))
	}
	o := origin{source: source, lines: map[string]int{"": documents[0].Line}}
	if all, err := o.wandbFields(documents[0], ""); err == nil && all.has("kind") && all.nodes["kind"].Value != "sweep" {
		return nil, nil, all.invalid("kind", "this is a manifest, not a W&B sweep file; run it with `handcar run -f %s`", source)
	}
	top, err := o.wandbFields(documents[0], "", "apiVersion", "kind", "name", "description", "project", "entity", "controller",
		"program", "command", "job", "image_uri", "method", "metric", "early_terminate", "run_cap", "parameters")
	if err != nil {
		return nil, nil, err
	}
	s := &Sweep{Objective: Objective{Direction: Minimize, Use: UseLast}, Arguments: AsMacros, openEnded: true}
	for _, read := range []func(wandbFields) error{s.readWandbSearch, s.readWandbMetric, s.readWandbStopping} {
		if err := read(top); err != nil {
			return nil, nil, err
		}
	}
	if err := s.readWandbParameters(top, nil); err != nil {
		return nil, nil, err
	}
	s.NumTrials = min(s.NumTrials, s.Combinations())
	template, err := wandbTemplate(top, ParseEnviron(environ))
	return s, template, err
}

func (s *Sweep) readWandbSearch(top wandbFields) error {
	for _, key := range []string{"job", "image_uri"} {
		if top.has(key) {
			return top.invalid(key, "that belongs to W&B Launch; name the script with program instead")
		}
	}
	if !top.has("method") {
		return top.invalid("method", "missing; use grid, random or bayes")
	}
	return top.read(map[string]func(string) error{
		"method": into(&s.Algorithm, parseAlgorithm), "run_cap": into(&s.NumTrials, wholeNumber(1, MaxTrials)),
	})
}

func (s *Sweep) readWandbMetric(top wandbFields) error {
	if !top.has("metric") {
		return nil
	}
	metric, err := top.wandbFields(top.nodes["metric"], "metric", "name", "goal", "target", "impute", "impute_while_running")
	if err != nil {
		return err
	}
	if !metric.has("name") {
		return metric.invalid("name", "missing; give the metric's name, such as val_loss")
	}
	if metric.has("impute") || metric.has("impute_while_running") {
		s.Notices = append(s.Notices, "the metric's impute settings have no effect here: the search avoids what has failed or is running")
	}
	return metric.read(map[string]func(string) error{
		"name": func(name string) error {
			s.Objective.Metric = name
			return checkMetricName(name)
		},
		"goal": func(goal string) error {
			if s.Objective.Direction = goal; goal != Minimize && goal != Maximize {
				return fmt.Errorf("%q is not a goal; %s", goal, Suggest(goal, []string{Minimize, Maximize}))
			}
			return nil
		},
		"target": func(text string) (err error) {
			*ensure(&s.Objective.Target), err = parseNumber(text)
			return err
		},
	})
}

func (s *Sweep) readWandbStopping(top wandbFields) error {
	if !top.has("early_terminate") {
		return nil
	}
	f, err := top.wandbFields(top.nodes["early_terminate"], "early_terminate", "type", "min_iter", "max_iter", "s", "eta", "strict")
	if err != nil {
		return err
	}
	s.StopEarly = &EarlyStopping{Factor: 3}
	var kind string
	var last, bands float64
	if err := f.read(map[string]func(string) error{
		"type": into(&kind, parseText), "eta": into(&s.StopEarly.Factor, parseAbove(1)), "min_iter": s.setFirstRung,
		"max_iter": into(&last, parseAbove(0)), "s": into(&bands, parseAbove(0)),
	}); err != nil {
		return err
	}
	switch {
	case kind != "hyperband":
		return f.invalid("type", "%q is not a way to stop early; use hyperband", kind)
	case f.has("min_iter"):
	case last == 0 || bands == 0:
		return f.invalid("", "give min_iter, or both max_iter and s")
	default:
		s.StopEarly.FirstRung = max(1, int(last/math.Pow(s.StopEarly.Factor, bands)))
	}
	if f.has("strict") {
		s.Notices = append(s.Notices, "early_terminate.strict has no effect here: a trial is compared with all that reached its rung before it")
	}
	return nil
}

func wandbTemplate(top wandbFields, environ map[string]string) (*Manifest, error) {
	var program, name, project, entity string
	if err := top.read(map[string]func(string) error{
		"program": into(&program, parseText), "name": into(&name, parseText), "project": into(&project, parseText), "entity": into(&entity, parseText),
	}); err != nil {
		return nil, err
	}
	words, err := wandbCommand(top, program, environ)
	if err != nil {
		return nil, err
	}
	m := NewManifest("", words)
	if len(words) > 1 && words[0] == "python" && path.Ext(words[1]) == ".py" {
		m = NewManifest(words[1], words[2:])
	}
	if slices.ContainsFunc(m.trainer().Command, func(word string) bool { return strings.Contains(word, "${args") }) {
		return nil, top.invalid("command", "a macro for the arguments stands where the program should; put it after the program, as a word by itself")
	}
	m.ObjectMeta.GenerateName = name
	for _, variable := range []corev1.EnvVar{
		{Name: "WANDB_MODE", Value: "offline"},
		{Name: "WANDB_ERROR_REPORTING", Value: "false"},
		{Name: "WANDB_PROJECT", Value: Literal(project)},
		{Name: "WANDB_ENTITY", Value: Literal(entity)},
		{Name: "WANDB_SWEEP_PARAM_PATH", Value: inOutput + wandbConfigFile},
	} {
		if variable.Value != "" {
			m.trainer().Env = append(m.trainer().Env, variable)
		}
	}
	return m, nil
}

// wandbCommand fills in every macro but those for the arguments, which differ by trial.
func wandbCommand(top wandbFields, program string, environ map[string]string) (words []string, err error) {
	given := []string{"${interpreter}", "${program}", "${args}"}
	if top.has("command") {
		if err := top.decodeList(top.nodes["command"], reflect.ValueOf(&given).Elem(), "command"); err != nil {
			return nil, err
		}
	}
	plain := map[string]string{"${env}": "env", "${interpreter}": "python", "${program}": program}
	known := slices.Concat(slices.Collect(maps.Keys(plain)), slices.Collect(maps.Keys(wandbArguments(configValue{}))))
	variable := regexp.MustCompile(`\$\{envvar:(\w+)\}`)
	for _, word := range given {
		for _, match := range variable.FindAllStringSubmatch(word, -1) {
			value, set := environ[match[1]]
			if !set {
				return nil, top.invalid("command", "%s is not set; set it in this shell", match[1])
			}
			word = strings.ReplaceAll(word, match[0], value)
		}
		switch {
		case word == "${program}" && program == "":
			return nil, top.invalid("program", "missing; name the script to run")
		case strings.HasPrefix(word, "${") && strings.HasSuffix(word, "}") && !slices.Contains(known, word):
			return nil, top.invalid("command", "%s is not a macro; %s", word, Suggest(word, known))
		}
		words = append(words, cmp.Or(plain[word], word))
	}
	// With no variable or option of its own, env only finds the program, as Handcar does.
	if len(words) > 1 && words[0] == "env" && !strings.Contains(words[1], "=") && !strings.HasPrefix(words[1], "-") {
		words = words[1:]
	}
	if len(words) == 0 {
		return nil, top.invalid("command", "it is empty; list the words to run, or leave it out")
	}
	return words, nil
}
