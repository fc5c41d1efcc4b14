package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

// Each script asks `handcar _complete WORD...` for candidates, and offers file names when there are none.
const (
	bashCompletion = `_handcar() {
    local IFS=$'\n'
    COMPREPLY=($(handcar _complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _handcar handcar
`
	zshCompletion = `#compdef handcar
_handcar() {
    local -a found=(${(f)"$(handcar _complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
compdef _handcar handcar
`
	fishCompletion = `function __handcar
    set -l typed (commandline -ct)
    handcar _complete (commandline -opc)[2..] "$typed" 2>/dev/null | string match -r '.+'
    or __fish_complete_path "$typed"
end
complete -c handcar -f -a '(__handcar)'
`
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a shell's completion script", ArgsUsage: "bash|zsh|fish",
		Description: "In bash or zsh: source <(handcar completion bash). In fish: handcar completion fish | source.",
		Action: func(c *cli.Context) error {
			script, known := map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Args().First()]
			if !known {
				return spec.Invalid("there is no completion for the shell %q; name bash, zsh or fish", c.Args().First())
			}
			_, err := fmt.Print(script)
			return err
		},
	}
}

func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "_complete", Hidden: true, SkipFlagParsing: true,
		Action: action(1, anyNumber, func(c *call) error {
			words := c.cli.Args().Slice()
			if words[len(words)-1] == "=" {
				words = append(words, "")
			}
			typed := words[len(words)-1]
			candidates, err := c.candidates(words[:len(words)-1], typed)
			for _, candidate := range candidates {
				if strings.HasPrefix(candidate, typed) {
					c.printf("%s\n", candidate)
				}
			}
			return err
		}),
	}
}

// candidates lists what may follow the words before the one being typed.
func (c *call) candidates(before []string, typed string) ([]string, error) {
	command, parent := &cli.Command{Subcommands: c.cli.App.Commands}, ""
	namespace, awaiting, operands := spec.DefaultNamespace, "", 0
	for _, word := range before {
		flag := findFlag(append([]cli.Flag{namespaceFlag()}, command.Flags...), strings.TrimLeft(word, "-"))
		switch {
		// Bash makes three words of --for=Failed, and of KEY=VALUE.
		case word == "=":
			awaiting = cmp.Or(awaiting, "value")
		case awaiting != "":
			if awaiting == "namespace" {
				namespace = word
			}
			awaiting = ""
		case strings.HasPrefix(word, "-") && word != endOfFlags:
			if flag != nil && takesValue(flag) {
				awaiting = flag.Names()[0]
			}
		case command.Command(word) != nil:
			command, parent = command.Command(word), command.Name
		case ownsTail(command):
			return nil, nil
		default:
			operands++
		}
	}
	switch {
	case awaiting != "":
		return c.valuesOf(awaiting, namespace)
	case strings.HasPrefix(typed, "-"):
		return flagNames(command.Flags), nil
	case len(command.Subcommands) > 0:
		return commandNames(command), nil
	case operands > 0 && !strings.Contains(command.ArgsUsage, "NAME...") && !strings.HasSuffix(command.ArgsUsage, " NAME"):
		return nil, nil
	case parent == "runtime" || parent == "config":
		return c.valuesOf(parent, namespace)
	case command.Name == "completion":
		return []string{"bash", "zsh", "fish"}, nil
	case parent != "secret" && strings.HasPrefix(command.ArgsUsage, "NAME"):
		return c.valuesOf("job", namespace)
	}
	return nil, nil
}

func (c *call) valuesOf(kind, namespace string) (values []string, err error) {
	const newest = 1000
	switch kind {
	case "job", "after", "from":
		err = c.runner.EachJob(store.Filter{Namespace: namespace, Limit: newest}, func(job store.Job) error {
			values = append(values, job.Name)
			return nil
		})
	case "namespace":
		err = c.runner.EachJob(store.Filter{Limit: newest}, func(job store.Job) error {
			values = append(values, job.Namespace)
			return nil
		})
		slices.Sort(values)
		values = slices.Compact(values)
	case "runtime":
		var runtimes []spec.Runtime
		runtimes, err = c.runner.UsableRuntimes(namespace)
		for _, runtime := range runtimes {
			values = append(values, runtime.Name)
		}
	case "status", "for":
		for _, status := range store.Statuses() {
			values = append(values, string(status))
		}
	case "step":
		values = []string{spec.StepVenv, spec.StepDataset, spec.StepModel, "node-0"}
	case "output":
		values = []string{"table", "json"}
	case "config":
		values = runner.ConfigKeys()
	}
	return values, err
}
