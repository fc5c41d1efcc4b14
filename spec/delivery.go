package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	trainer "github.com/kubeflow/trainer/v2/pkg/apis/trainer/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

// ArgumentForm is how a trial's arguments get the parameters that no {name} places.
type ArgumentForm string

// The forms of arguments.
const (
	// AsFlags is --name=value, and AsOverrides is Hydra's name=value.
	AsFlags     ArgumentForm = "flags"
	AsOverrides ArgumentForm = "overrides"
	// AsMacros leaves it to the macros of a W&B command, such as ${args}.
	AsMacros ArgumentForm = "macros"
)

func (p Parameter) mark() string { return "{" + p.Name + "}" }

// isWholeValue tells --lr={lr} from --out=runs/{lr}, which does not give the program its parameter.
func (p Parameter) isWholeValue(word string) bool {
	return word == p.mark() || strings.HasSuffix(word, "="+p.mark())
}

// marksCommand reports whether a {name} in the command is ours. In Python's own source it is Python's.
func marksCommand(t *trainer.Trainer) bool {
	return len(t.Command) > 0 && !strings.HasPrefix(path.Base(t.Command[0]), "python")
}

func (p Parameter) isInCommand(t *trainer.Trainer) bool {
	return marksCommand(t) && slices.ContainsFunc(t.Command, func(word string) bool {
		return strings.Contains(strings.ReplaceAll(word, "$"+p.mark(), ""), p.mark())
	})
}

// adds reports whether the parameter is added after the template's arguments.
func (s *Sweep) adds(t *trainer.Trainer, p Parameter) bool {
	return (s.Arguments == AsFlags || s.Arguments == AsOverrides) && !p.isInCommand(t) && !slices.ContainsFunc(t.Args, p.isWholeValue) &&
		!slices.ContainsFunc(t.Env, func(v corev1.EnvVar) bool { return p.isWholeValue(v.Value) })
}

func (s *Sweep) checkDelivery(t *trainer.Trainer, p Parameter) error {
	for _, choice := range p.Choices {
		if p.isInCommand(t) && strings.Trim(choice, nameCharacters+"+/:,=@") != "" {
			return Invalid(`a shell would take %s=%q for code; write "$%s" in the command, in place of %s`, p.Name, choice, p.Variable(), p.mark())
		}
	}
	if script, ok := shellScript(t.Command); ok && s.adds(t, p) && !strings.Contains(script, p.Variable()) && !readsArguments().MatchString(script) {
		return Invalid("the shell script would never see --%s; write %s in it, or give --no-args if the program reads $%s", p.Name, p.mark(), p.Variable())
	}
	return nil
}

// deliver gives a trial its values: as variables, in place of each {name}, and perhaps as arguments.
// An empty value leaves its argument out.
func (s *Sweep) deliver(t *trainer.Trainer, values []string) {
	var replacements, added []string
	var variables []corev1.EnvVar
	for i, p := range s.Parameters {
		value := Literal(values[i])
		if value == "" {
			t.Args = slices.DeleteFunc(t.Args, p.isWholeValue)
		} else if s.adds(t, p) {
			added = append(added, s.argument(p, value))
		}
		// ${name} belongs to the shell, or to Hydra.
		replacements = append(replacements, "$"+p.mark(), "$"+p.mark(), p.mark(), value)
		variables = append(variables, corev1.EnvVar{Name: p.Variable(), Value: value})
	}
	replacer := strings.NewReplacer(replacements...)
	for i := range t.Args {
		t.Args[i] = replacer.Replace(t.Args[i])
	}
	for i := range t.Env {
		t.Env[i].Value = replacer.Replace(t.Env[i].Value)
	}
	for i := range t.Command {
		if marksCommand(t) {
			t.Command[i] = replacer.Replace(t.Command[i])
		}
	}
	if t.Args = append(t.Args, added...); s.Arguments == AsMacros {
		var layout string
		t.Args, layout = s.expandMacros(t.Args, values)
		variables = append(variables, corev1.EnvVar{Name: wandbLayoutVariable, Value: layout})
	}
	// A variable sees only those before it.
	place := slices.IndexFunc(t.Env, func(v corev1.EnvVar) bool { return strings.Contains(v.Value, "$("+parameterPrefix) })
	if place < 0 {
		place = len(t.Env)
	}
	t.Env = slices.Insert(t.Env, place, variables...)
}

func (s *Sweep) argument(p Parameter, value string) string {
	switch isSwitch := slices.Contains(p.Choices, "") && strings.HasPrefix(value, "--"); {
	case isSwitch:
		return value
	case s.Arguments == AsOverrides:
		return p.Name + "=" + value
	}
	return "--" + p.Name + "=" + value
}

// shellScript returns the script of a command such as `sh -c SCRIPT`.
func shellScript(command []string) (script string, ok bool) {
	if len(command) != 3 || !slices.Contains([]string{"sh", "bash", "zsh"}, path.Base(command[0])) || command[1] != "-c" {
		return "", false
	}
	return command[2], true
}

var readsArguments = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{?[0-9@*]`) })

// UsesHydra reports whether a script's source hands its command line to Hydra, which refuses --name=value.
func UsesHydra(source []byte) bool {
	return regexp.MustCompile(`(?m)^[ \t]*@hydra\.main\b`).Match(source)
}
