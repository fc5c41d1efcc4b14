package spec

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The files of a W&B trial are written into its output folder when it starts. They are made from its
// variables, so that a rerun which changes a parameter changes them too.
const (
	inOutput            = "$(HANDCAR_OUTPUT)/"
	wandbConfigFile     = "wandb-config.yaml"
	wandbArgumentsFile  = "wandb-args.json"
	wandbLayoutVariable = "HANDCAR_WANDB_KEYS"
)

// configValue is a value of wandb.config. A parameter holds it as text: JSON, or a string as it is where that
// cannot be taken for anything else.
type configValue struct {
	kind yaml.Kind
	// scalar is a string itself, or the JSON of a number, a bool or null.
	scalar   string
	isString bool
	// keys names the items of a mapping.
	keys  []string
	items []configValue
}

func (o origin) configValue(n *yaml.Node, path string) (v configValue, err error) {
	n = dealias(n)
	v.kind = n.Kind
	children := n.Content
	if n.Kind == yaml.MappingNode {
		entries, err := o.entries(n, path)
		if children = nil; err != nil {
			return v, err
		}
		for _, e := range entries {
			v.keys, children = append(v.keys, e.key.Value), append(children, e.value)
		}
	}
	for _, child := range children {
		item, err := o.configValue(child, path)
		if err != nil {
			return v, err
		}
		v.items = append(v.items, item)
	}
	if n.Kind != yaml.ScalarNode {
		return v, nil
	}
	var typed any
	var word bool
	if err := n.Decode(&typed); err != nil {
		return v, o.invalid(path, "%q cannot be read as a value; put it in quotes", n.Value)
	}
	// W&B reads YAML 1.1, where a bare yes, no, on or off is a bool.
	if isYAML := n.Column > 0; isYAML && n.Style == 0 && len(n.Value) > 1 && n.ShortTag() == "!!str" && n.Decode(&word) == nil {
		typed = word
	}
	switch typed := typed.(type) {
	case nil:
		v.scalar = "null"
	case bool, int, int64, uint64:
		v.scalar = fmt.Sprint(typed)
	case float64:
		if v.scalar = pythonFloat(typed); math.IsInf(typed, 0) || math.IsNaN(typed) {
			return v, o.invalid(path, "%s is not a finite number; put it in quotes to pass it as text", n.Value)
		}
	default:
		v.scalar, v.isString = n.Value, true
	}
	return v, nil
}

// pythonFloat writes a number as Python does, so that it reads back as a float.
func pythonFloat(number float64) string {
	if size := math.Abs(number); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(number, 'e', -1, 64)
	}
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// A dialect says how one language writes scalars.
type dialect struct {
	quote func(string) string
	other func(json string) string
}

func (v configValue) write(d dialect) string {
	var parts []string
	for i, item := range v.items {
		if parts = append(parts, item.write(d)); v.kind == yaml.MappingNode {
			parts[i] = d.quote(v.keys[i]) + ": " + parts[i]
		}
	}
	switch {
	case v.kind == yaml.MappingNode:
		return "{" + strings.Join(parts, ", ") + "}"
	case v.kind == yaml.SequenceNode:
		return "[" + strings.Join(parts, ", ") + "]"
	case v.isString:
		return d.quote(v.scalar)
	}
	return d.other(v.scalar)
}

func (v configValue) json() string {
	quote := func(text string) string {
		quoted, _ := json.Marshal(text) // a string always encodes
		return string(quoted)
	}
	return v.write(dialect{quote, func(text string) string { return text }})
}

// yaml is for PyYAML, which takes 1e-05 for a string.
func (v configValue) yaml() string {
	return v.write(dialect{strconv.QuoteToASCII, func(text string) string {
		if mantissa, exponent, found := strings.Cut(text, "e"); found && len(exponent) > 1 && !strings.Contains(mantissa, ".") {
			return mantissa + ".0e" + exponent
		}
		return text
	}})
}

// pythonWords has each word of JSON, and then Python's for it.
var pythonWords = []string{"true", "True", "false", "False", "null", "None"}

// python is what Python's str gives.
func (v configValue) python() string {
	if v.isString {
		return v.scalar
	}
	escape := strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`)
	return v.write(dialect{func(text string) string { return "'" + escape.Replace(text) + "'" }, func(text string) string {
		if i := slices.Index(pythonWords, text); i >= 0 {
			return pythonWords[i+1]
		}
		return text
	}})
}

func (v configValue) text() string {
	if again := parseConfigValue(v.scalar); v.isString && again.isString && again.scalar == v.scalar {
		return v.scalar
	}
	return v.json()
}

// parseConfigValue is the reverse of text. It takes True, False and None too, as a user would type them.
func parseConfigValue(text string) configValue {
	if i := slices.Index(pythonWords, text); i >= 0 {
		return configValue{kind: yaml.ScalarNode, scalar: pythonWords[i/2*2]}
	}
	if nodes, err := parseJSON([]byte(text)); err == nil && json.Valid([]byte(text)) {
		if value, err := (origin{lines: map[string]int{}}).configValue(nodes[0], ""); err == nil {
			return value
		}
	}
	return configValue{kind: yaml.ScalarNode, scalar: text, isString: true}
}

// set puts a value at a path of keys below a mapping.
func (v *configValue) set(path []string, value configValue) {
	if len(path) == 0 {
		*v = value
		return
	}
	i := slices.Index(v.keys, path[0])
	if v.kind = yaml.MappingNode; i < 0 {
		i, v.keys, v.items = len(v.keys), append(v.keys, path[0]), append(v.items, configValue{})
	}
	v.items[i].set(path[1:], value)
}

// wandbConfig returns a trial's wandb.config, or nil for a job that has none.
func wandbConfig(env []EnvVar) *configValue {
	values := map[string]string{}
	expanded, _ := Expand(env, nil)
	for _, variable := range expanded {
		values[variable.Name] = variable.Value
	}
	var paths [][]string
	if json.Unmarshal([]byte(values[wandbLayoutVariable]), &paths) != nil {
		return nil
	}
	config := &configValue{kind: yaml.MappingNode}
	for _, path := range paths {
		if text, set := values[Parameter{Name: strings.Join(path, ".")}.Variable()]; set && len(path) > 0 {
			config.set(path, parseConfigValue(text))
		}
	}
	return config
}

// WandbFiles returns, by name, the files that a trial of a W&B sweep needs in its output folder.
func (job Job) WandbFiles() map[string]string {
	config := wandbConfig(job.Env)
	if config == nil {
		return nil
	}
	var wrapped configValue
	for i, key := range config.keys {
		wrapped.set([]string{key, "value"}, config.items[i])
	}
	return map[string]string{wandbConfigFile: wrapped.yaml() + "\n", wandbArgumentsFile: config.json() + "\n"}
}

// wandbArguments returns the words of each macro for the arguments, in a manifest's form.
func wandbArguments(config configValue) map[string][]string {
	var flags, bare, apart, switches, appended, overridden []string
	for i, key := range config.keys {
		value := config.items[i]
		pair := Literal(key + "=" + value.python())
		flags, bare, apart = append(flags, "--"+pair), append(bare, pair), append(apart, "--"+key, Literal(value.python()))
		appended, overridden = append(appended, "+"+pair), append(overridden, "++"+pair)
		switch value.json() {
		case "true":
			switches = append(switches, "--"+key)
		case "false":
		default:
			switches = append(switches, "--"+pair)
		}
	}
	return map[string][]string{
		"${args}": flags, "${args_no_hyphens}": bare, "${args_no_equals}": apart, "${args_no_boolean_flags}": switches,
		"${args_append_hydra}": appended, "${args_override_hydra}": overridden,
		"${args_json}": {Literal(config.json())}, "${args_json_file}": {inOutput + wandbArgumentsFile},
	}
}

// configPath is a parameter's keys in wandb.config.
func (p Parameter) configPath() []string {
	if p.Keys != nil {
		return p.Keys
	}
	return []string{p.Name}
}

// expandMacros returns a trial's arguments, and the value of wandbLayoutVariable.
func (s *Sweep) expandMacros(args, values []string) (expanded []string, layout string) {
	var config configValue
	var paths [][]string
	for i, p := range s.Parameters {
		config.set(p.configPath(), parseConfigValue(values[i]))
		paths = append(paths, p.configPath())
	}
	macros := wandbArguments(config)
	for _, word := range args {
		if words, isMacro := macros[strings.TrimPrefix(word, "$")]; isMacro {
			expanded = append(expanded, words...)
		} else {
			expanded = append(expanded, word)
		}
	}
	text, _ := json.Marshal(paths) // strings always encode
	return expanded, string(text)
}
