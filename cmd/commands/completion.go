package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/host"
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

func completionCommand(ios *streams) *cli.Command {
	var shell string
	return &cli.Command{
		Name: "completion", Usage: "print a shell's completion script", ArgsUsage: "bash|zsh|fish",
		Description: "In bash or zsh: source <(handcar completion bash). In fish: handcar completion fish | source.",
		Before:      operands(&shell),
		Action: func(*cli.Context) error {
			script, known := map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[shell]
			if !known {
				return spec.Invalid("there is no completion for the shell %q; name bash, zsh or fish", shell)
			}
			ios.printf("%s", script)
			return nil
		},
	}
}

type completeOptions struct {
	connectOptions
	words []string
}

func completeCommand(ios *streams) *cli.Command {
	opts := &completeOptions{}
	return &cli.Command{
		Name: "_complete", Hidden: true, SkipFlagParsing: true,
		Before: someOperands(&opts.words),
		Action: action(ios, opts, runComplete),
	}
}

func runComplete(ctx context.Context, ios *streams, conn *connection, opts *completeOptions) error {
	words := opts.words
	if words[len(words)-1] == "=" {
		words = append(words, "")
	}
	typed := words[len(words)-1]
	found, err := candidates(ctx, conn, newApp(ios).Commands, words[:len(words)-1], typed)
	for _, candidate := range found {
		if strings.HasPrefix(candidate, typed) {
			ios.printf("%s\n", candidate)
		}
	}
	return err
}

// candidates lists what may follow the words before the one being typed.
func candidates(ctx context.Context, conn *connection, commands []*cli.Command, before []string, typed string) ([]string, error) {
	command, parent := &cli.Command{Subcommands: commands}, ""
	namespace, awaiting, arguments := spec.DefaultNamespace, "", 0
	for _, word := range before {
		flag := findFlag(append([]cli.Flag{new(connectOptions).namespaceFlag()}, command.Flags...), strings.TrimLeft(word, "-"))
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
			arguments++
		}
	}
	switch {
	case awaiting != "":
		return valuesOf(ctx, conn, awaiting, namespace)
	case strings.HasPrefix(typed, "-"):
		return flagNames(command.Flags), nil
	case len(command.Subcommands) > 0:
		return commandNames(command), nil
	case arguments > 0 && !strings.Contains(command.ArgsUsage, "NAME...") && !strings.HasSuffix(command.ArgsUsage, " NAME"):
		return nil, nil
	case parent == "runtime" || parent == "config":
		return valuesOf(ctx, conn, parent, namespace)
	case command.Name == "completion":
		return []string{"bash", "zsh", "fish"}, nil
	case parent != "secret" && strings.HasPrefix(command.ArgsUsage, "NAME"):
		return valuesOf(ctx, conn, "job", namespace)
	}
	return nil, nil
}

func valuesOf(ctx context.Context, conn *connection, kind, namespace string) (values []string, err error) {
	const newest = 1000
	switch kind {
	case "job", "after", "from":
		err = conn.backend.EachJob(ctx, store.Filter{Namespace: namespace, Limit: newest}, func(job store.Job) error {
			values = append(values, job.Name)
			return nil
		})
	case "namespace":
		err = conn.backend.EachJob(ctx, store.Filter{Limit: newest}, func(job store.Job) error {
			values = append(values, job.Namespace)
			return nil
		})
		slices.Sort(values)
		values = slices.Compact(values)
	case "runtime":
		var runtimes []spec.Runtime
		runtimes, err = conn.local.UsableRuntimes(namespace)
		for _, runtime := range runtimes {
			values = append(values, runtime.Name)
		}
	case "status", "for":
		for _, status := range store.Statuses() {
			values = append(values, string(status))
		}
	case "step":
		values = []string{spec.StepVenv, spec.StepDataset, spec.StepModel, spec.NodeStep(0)}
	case "output":
		values = []string{"table", "json"}
	case "config":
		values = host.Keys()
	}
	return values, err
}
