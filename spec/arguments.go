package spec

import (
	"strconv"
	"strings"
	"unicode"
)

// Argument is one named argument of a job's program.
type Argument struct {
	// Key has no leading dashes, or Hydra's plus signs. Inner dashes read as underscores, as argparse has it.
	Key string
	// Values is empty for a switch, and holds several for a list such as --layers 1 2 3.
	Values []string
	// The argument is words[Start:End]. Prefix is what its first word has before the value, such as "--lr=",
	// or empty if the values are words of their own.
	Start, End int
	Prefix     string
}

// ArgumentKey is the form in which Argument.Key holds a name that a user typed.
func ArgumentKey(name string) string {
	return strings.ReplaceAll(strings.TrimLeft(name, "-+"), "-", "_")
}

// ProgramOf returns the leading words of a command, which say what to run.
func ProgramOf(command []string) []string { return command[:min(len(command), programLength(command))] }

// ParseArguments finds --KEY VALUE, --KEY=VALUE, a switch and Hydra's KEY=VALUE among the words that follow
// a command's script or module.
func ParseArguments(words []string) (arguments []Argument) {
	for i := len(ProgramOf(words)); i < len(words); i++ {
		if key, value, assigns := cutAssignment(words[i]); assigns {
			arguments = append(arguments, Argument{Key: ArgumentKey(key), Values: []string{value}, Start: i, End: i + 1, Prefix: key + "="})
		} else if isOption(words[i]) {
			end := i + 1
			for end < len(words) && isValue(words[end]) {
				end++
			}
			arguments = append(arguments, Argument{Key: ArgumentKey(words[i]), Values: words[i+1 : end], Start: i, End: end})
			i = end - 1
		}
	}
	return arguments
}

func cutAssignment(word string) (key, value string, assigns bool) {
	key, value, assigns = strings.Cut(word, "=")
	return key, value, assigns && isKey(key)
}

func isKey(word string) bool {
	name := strings.TrimLeft(word, "-+")
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./@", r)
	})
}

// isOption takes a negative number for a value.
func isOption(word string) bool {
	if !strings.HasPrefix(word, "-") || !isKey(word) {
		return false
	}
	if word[1] == '-' { // spares a long list of jobs the error that ParseFloat makes
		return true
	}
	_, err := strconv.ParseFloat(word, 64)
	return err != nil
}

func isValue(word string) bool {
	_, _, assigns := cutAssignment(word)
	return !assigns && !isOption(word) && word != "--"
}

// Positionals returns the words after a command's script or module that belong to no named argument.
func Positionals(words []string) (positionals []string) {
	next := len(ProgramOf(words))
	for _, argument := range ParseArguments(words) {
		positionals, next = append(positionals, words[next:argument.Start]...), argument.End
	}
	return append(positionals, words[next:]...)
}

// ParameterOfVariable returns, in lower case, the parameter of a sweep's trial that a variable carries, if it carries one.
func ParameterOfVariable(name string) (parameter string, carries bool) {
	if parameter, carries = strings.CutPrefix(name, parameterPrefix); !carries {
		return "", false
	}
	return strings.ToLower(parameter), true
}
