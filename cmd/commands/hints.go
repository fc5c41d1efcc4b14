package commands

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// hints points the commands that messages suggest at the backend in use. Pasted as they are, they would act on this
// machine's job of the same name.
type hints struct {
	commands []*cli.Command
	// flags choose the backend, as "--on gpubox" does.
	flags string
	// byDefault says that the project chose the backend, and not the command line.
	byDefault bool
}

// point adds the flags to each `handcar ...` in the text that takes them, and names no place of its own.
func (h hints) point(text string) string {
	if h.flags == "" {
		return text
	}
	const opening = "`handcar "
	parts := strings.Split(text, opening)
	for i := 1; i < len(parts); i++ {
		line, after, closed := strings.Cut(parts[i], "`")
		words := strings.Fields(line)
		if !closed || len(words) == 0 || !h.isTakenBy(words[0]) || slices.Contains(words, "--on") || slices.Contains(words, "--cluster") {
			continue
		}
		// What follows run's script is the script's.
		at := len(words)
		if words[0] == "run" {
			at = 1
		}
		parts[i] = strings.Join(slices.Insert(words, at, h.flags), " ") + "`" + after
	}
	return strings.Join(parts, opening)
}

func (h hints) isTakenBy(verb string) bool {
	name, _, _ := strings.Cut(strings.TrimPrefix(h.flags, "--"), " ")
	return slices.ContainsFunc(h.commands, func(command *cli.Command) bool {
		return command.Name == verb && slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool { return slices.Contains(flag.Names(), name) })
	})
}
