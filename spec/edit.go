package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
)

// ArgumentEdits change some of a job's arguments, and keep the others.
type ArgumentEdits struct {
	// Unset names arguments to remove, Set holds KEY=VALUE pairs, and Add holds words to append.
	Unset, Set, Add []string
}

// IsZero reports whether there is nothing to change.
func (e ArgumentEdits) IsZero() bool { return len(e.Unset)+len(e.Set)+len(e.Add) == 0 }

// EditArgs applies the edits to the arguments that follow the script or command, which the runtime may
// have supplied. It returns the keys that Set had to add, since the job lacked them.
func (m *Manifest) EditArgs(edits ArgumentEdits, rt Runtime) (added []string, err error) {
	if edits.IsZero() {
		return nil, nil
	}
	if _, isFunction := m.Annotations[noteFunction]; isFunction {
		return nil, Invalid("the job is a Python function, which has no command-line arguments; call train again with other func_args")
	}
	defaults, err := rt.template()
	if err != nil {
		return nil, err
	}
	node := m.trainer()
	if node.Args == nil {
		node.Args = defaults.steps[roleTrainer].container.Args
	}
	command := node.Command
	if len(command) == 0 {
		command = afterProgram(nil)
	}
	e := &argumentEditor{words: slices.Concat(command, node.Args), env: node.Env}
	if err := e.apply(edits); err != nil {
		return nil, err
	}
	// A manifest may divide its words anywhere between command and args. The division stays if it can.
	if len(e.words) < len(command) || !slices.Equal(e.words[:len(command)], command) {
		command = slices.Clone(ProgramOf(e.words))
		node.Command = command
	}
	node.Args = e.words[len(command):]
	return e.added, nil
}

// argumentEditor works on words in Kubernetes' form, as a manifest holds them.
type argumentEditor struct {
	words []string
	env   []corev1.EnvVar
	added []string
}

func (e *argumentEditor) apply(edits ArgumentEdits) error {
	for _, key := range edits.Unset {
		if err := e.unset(key); err != nil {
			return err
		}
	}
	seen := map[string]bool{}
	for _, pair := range edits.Set {
		key, value, hasValue := strings.Cut(pair, "=")
		if !hasValue || !isKey(key) {
			return Invalid("--set %q: write KEY=VALUE, or give a switch with --add", key)
		}
		if seen[ArgumentKey(key)] {
			return Invalid("--set gives %s twice; keep one", key)
		}
		seen[ArgumentKey(key)] = true
		if err := e.set(key, Literal(value)); err != nil {
			return err
		}
	}
	if len(edits.Add) == 0 {
		return nil
	}
	return e.add(literals(edits.Add)...)
}

func (e *argumentEditor) unset(key string) error {
	found, err := e.find("--unset", key)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return Invalid("--unset %s: the job has no such argument%s", key, e.didYouMean(key))
	}
	e.replace(found, nil)
	return nil
}

func (e *argumentEditor) set(key, value string) error {
	found, err := e.find("--set", key)
	if err != nil {
		return err
	}
	// A sweep's trial has each parameter as a variable too, and perhaps only so.
	variable := slices.IndexFunc(e.env, func(v corev1.EnvVar) bool { return v.Name == parameterVariable(key) })
	if variable >= 0 {
		e.env[variable].Value = value
	}
	switch hint := e.didYouMean(key); {
	case len(found) > 0:
		e.replace(found, e.withValue(found[len(found)-1], value))
		return nil
	case variable >= 0:
		return nil
	case hint != "":
		return Invalid("--set %s: the job has no such argument%s To give it a new one, use --add", key, hint)
	case slices.ContainsFunc(ProgramOf(e.words), func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return isOption(name) && ArgumentKey(name) == ArgumentKey(key)
	}):
		return Invalid("--set %s: that argument stands before the script, where rerun changes nothing; use `handcar run`", key)
	}
	name := e.prefixFor(key) + key
	e.added = append(e.added, name)
	return e.add(name + "=" + value)
}

// prefixFor gives a new argument the form that the others have.
func (e *argumentEditor) prefixFor(key string) string {
	// A KEY=VALUE straight after a flag may be that flag's value.
	takesOverrides := slices.ContainsFunc(ParseArguments(e.words), func(a Argument) bool {
		return !e.isFlag(a) && !isOption(e.words[a.Start-1])
	})
	if takesOverrides || key != strings.TrimLeft(key, "-+") {
		return ""
	}
	return "--"
}

func (e *argumentEditor) add(words ...string) error {
	padding, err := paddingBeforeArgs(e.words)
	if err != nil {
		return err
	}
	e.words = slices.Concat(e.words, padding, words)
	return nil
}

// paddingBeforeArgs returns what must follow a command before further arguments, and refuses one that would ignore them.
func paddingBeforeArgs(command []string) ([]string, error) {
	script, isShell := shellScript(command[:min(3, len(command))])
	switch {
	case isShell && !readsArguments().MatchString(script):
		return nil, Invalid(`the job's shell script reads no arguments, so it would never see new ones; submit it with "$@" in the script`)
	case isShell && len(command) == 3:
		return command[:1], nil // a shell takes the first word after the script for $0
	}
	return nil, nil
}

// find returns each place where the key is given. A flag comes before a KEY=VALUE, which may be another flag's value.
func (e *argumentEditor) find(flag, key string) (found []Argument, err error) {
	found = slices.DeleteFunc(ParseArguments(e.words), func(a Argument) bool { return a.Key != ArgumentKey(key) })
	if slices.ContainsFunc(found, e.isFlag) {
		found = slices.DeleteFunc(found, func(a Argument) bool { return !e.isFlag(a) })
	}
	for i, a := range found {
		isList := len(a.Values) > 1 && isNumber(a.Values[0]) && isNumber(a.Values[1])
		mayTakePair := len(a.Values) == 0 && a.End < len(e.words) && !strings.HasPrefix(e.words[a.End], "-")
		if isList || mayTakePair {
			return nil, Invalid("%s %s: only the script knows how many of the words that follow it are its values; give all the arguments after --", flag, key)
		}
		// Any words after the value are the script's positional arguments.
		found[i].End = min(a.End, a.Start+2)
	}
	return found, nil
}

func (e *argumentEditor) isFlag(a Argument) bool { return strings.HasPrefix(e.words[a.Start], "-") }

// didYouMean is empty unless the key looks like a slip for one that the job has.
func (e *argumentEditor) didYouMean(key string) string {
	for _, a := range ParseArguments(e.words) {
		if isSlip(ArgumentKey(key), a.Key) {
			return fmt.Sprintf("; did you mean %q?", a.Key)
		}
	}
	return ""
}

// isSlip allows one wrong letter, or two that changed places. Real keys come close to each other, as min_lr and
// max_lr do, so a wider net would refuse those. Very short keys, and numbered ones, are all that close.
func isSlip(typed, known string) bool {
	const digits = "0123456789"
	if len(typed)+len(known) <= 4 || strings.TrimRight(typed, digits) == strings.TrimRight(known, digits) {
		return false
	}
	letters := func(key string) []byte { return slices.Sorted(slices.Values([]byte(key))) }
	distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(known))
	return distance <= 1 || distance == 2 && slices.Equal(letters(typed), letters(known))
}

// withValue keeps the argument's form, unless a parser would then take the value for a flag.
func (e *argumentEditor) withValue(a Argument, value string) []string {
	// argparse knows a negative number only in plain decimal form.
	looksLikeFlag := len(value) > 1 && value[0] == '-' && !isDecimal(value[1:])
	switch {
	case a.Prefix != "":
		return []string{a.Prefix + value}
	case len(a.Values) == 0 || looksLikeFlag:
		return []string{e.words[a.Start] + "=" + value}
	}
	return []string{e.words[a.Start], value}
}

// replace puts the words in place of the last of the arguments, and removes the others.
func (e *argumentEditor) replace(found []Argument, words []string) {
	for _, a := range slices.Backward(found) {
		e.words, words = slices.Replace(e.words, a.Start, a.End, words...), nil
	}
}

func isNumber(word string) bool {
	_, err := strconv.ParseFloat(word, 64)
	return err == nil
}

func parameterVariable(key string) string { return Parameter{Name: ArgumentKey(key)}.Variable() }
