package commands

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/spec"
)

// endOfFlags is also put before a job's own words when the user wrote it, which tells `run -- COMMAND`
// from `run SCRIPT`.
const endOfFlags = "--"

// ownsTail reports whether all that follows a command's first argument belongs to the job.
func ownsTail(command *cli.Command) bool { return command.Name == "run" || command.Name == "sweep" }

// takesJobArguments reports whether what follows -- belongs to a job that the command names.
func takesJobArguments(command *cli.Command) bool {
	return command.Name == "rerun" || command.Name == "resume"
}

// arrange puts a command line in the order that urfave/cli needs: commands, flags, then arguments.
// Users may write flags anywhere. The command keeps only the flags that were given, so a default
// stands in the options struct and not in the flag.
func arrange(app *cli.App, args []string) ([]string, error) {
	command := &cli.Command{Name: app.Name, Subcommands: app.Commands}
	path, words := []string{app.Name}, args[1:]
	var flags, operands []string
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == endOfFlags:
			if ownsTail(command) || takesJobArguments(command) {
				operands = append(operands, endOfFlags)
			}
			operands, words = append(operands, words...), nil
		case word == "-h" || word == "--help" || word == "help" && len(command.Subcommands) > 0:
			return slices.Concat(path, knownCommands(command, words), []string{"--help"}), nil
		case len(path) == 1 && (word == "--version" || word == "-v" || word == "version"):
			if len(words) > 0 {
				return nil, spec.Invalid("%q is one argument too many; write handcar version", words[0])
			}
			return append(path, "--version"), nil
		case len(word) > 1 && word[0] == '-':
			flag, taken, err := readFlag(command, path, word, words)
			if err == nil {
				err = checkRepeat(command, flags, flag)
			}
			if err != nil {
				return nil, err
			}
			flags, words = append(flags, flag), words[taken:]
		case len(command.Subcommands) > 0:
			sub := command.Command(word)
			if sub == nil {
				return nil, spec.Invalid("%q is not a command of %s; %s", word, strings.Join(path, " "), spec.Suggest(word, commandNames(command)))
			}
			if command, path = sub, append(path, sub.Name); command.SkipFlagParsing {
				return append(path, words...), nil
			}
		case ownsTail(command):
			operands, words = append([]string{word}, words...), nil
		default:
			operands = append(operands, word)
		}
	}
	if len(command.Subcommands) > 0 {
		return append(path, "--help"), nil
	}
	// urfave/cli goes through every declared flag at each look-up, which would add a twentieth to a submit.
	command.Flags = slices.DeleteFunc(slices.Clone(command.Flags), func(declared cli.Flag) bool {
		name := "--" + declared.Names()[0]
		return !slices.ContainsFunc(flags, func(flag string) bool { return flag == name || strings.HasPrefix(flag, name+"=") })
	})
	return slices.Concat(path, flags, []string{endOfFlags}, operands), nil
}

func knownCommands(command *cli.Command, words []string) (path []string) {
	for _, word := range words {
		if command = command.Command(word); command == nil {
			break
		}
		path = append(path, word)
	}
	return path
}

func commandNames(command *cli.Command) (names []string) {
	for _, sub := range command.Subcommands {
		if !sub.Hidden {
			names = append(names, sub.Name)
		}
	}
	return names
}

// readFlag returns the flag as one word under its long name, and how many of the next words it took.
func readFlag(command *cli.Command, path []string, word string, next []string) (flag string, taken int, err error) {
	known := command.Flags
	if len(command.Subcommands) > 0 {
		known = []cli.Flag{new(connectOptions).namespaceFlag()}
	}
	name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	found := findFlag(known, name)
	if short := findFlag(known, word[1:2]); found == nil && short != nil && takesValue(short) {
		found, value, hasValue = short, word[2:], true // as in -ojson
	}
	if found == nil {
		advice := spec.Suggest("--"+name, flagNames(known))
		if place := placeOfJobFlags(command); place != "" && spec.Nearest("--"+name, flagNames(known)) == "" {
			advice = "the job's own flags go " + place + ", and --help lists Handcar's"
		}
		return "", 0, spec.Invalid("`%s` has no flag %s; %s", strings.Join(path, " "), strings.SplitN(word, "=", 2)[0], advice)
	}
	flag = "--" + found.Names()[0]
	if !hasValue && takesValue(found) {
		if len(next) == 0 || next[0] == endOfFlags {
			return "", 0, spec.Invalid("%s needs a value", word)
		}
		value, hasValue, taken = next[0], true, 1
	}
	// An unset shell variable must not pass for a flag left out.
	if hasValue && value == "" {
		return "", 0, spec.Invalid("%s was given an empty value; give one, or leave the flag out", flag)
	}
	if hasValue {
		flag += "=" + value
	}
	return flag, taken, nil
}

func placeOfJobFlags(command *cli.Command) string {
	if takesJobArguments(command) {
		return "after --"
	}
	return when(ownsTail(command), "after its script")
}

// checkRepeat refuses a second value for a flag that holds one, since the first would have no effect.
func checkRepeat(command *cli.Command, earlier []string, flag string) error {
	name, _, _ := strings.Cut(flag, "=")
	if _, holdsMany := findFlag(command.Flags, name[len("--"):]).(repeatable); holdsMany {
		return nil
	}
	if slices.ContainsFunc(earlier, func(other string) bool { return other != flag && strings.HasPrefix(other, name+"=") }) {
		return spec.Invalid("%s was given twice with different values; it takes one%s", name,
			when(name == "--file", ", so join the files with --- between them"))
	}
	return nil
}

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

func takesValue(flag cli.Flag) bool { return flag.(cli.DocGenerationFlag).TakesValue() }

func flagNames(flags []cli.Flag) (names []string) {
	for _, flag := range flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}
