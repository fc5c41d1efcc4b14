// Package commands is Handcar's command line: parsing and presentation, and no job logic. Results go
// to standard output and remarks to standard error.
package commands

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"handcar/spec"
	"handcar/store"
)

// Version is set when a release is built.
var Version = "0.1.0"

// Exit codes.
const (
	exitFailed      = 1
	exitBadInput    = 2
	exitNotFound    = 3
	exitTimedOut    = 124
	exitInterrupted = 130
)

// exitWith ends a command that has already said all there is to say.
type exitWith int

func (e exitWith) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs one command, and returns its exit code.
func Main(args []string) int {
	app := newApp()
	args, err := arrange(app, args)
	if err == nil {
		err = app.Run(args)
	}
	if code := new(exitWith); errors.As(err, code) {
		return int(*code)
	}
	if err == nil {
		return 0
	}
	remark("%v", err)
	switch {
	case errors.As(err, new(*spec.InputError)):
		return exitBadInput
	case errors.Is(err, store.ErrNotFound):
		return exitNotFound
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimedOut
	}
	return exitFailed
}

func remark(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "handcar: "+format+"\n", args...)
}

func newApp() *cli.App {
	app := &cli.App{
		Name: "handcar", HelpName: "handcar", Usage: "run training jobs on this machine", Version: Version,
		// Values arrive literally, commas included.
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	// Help sorts the categories by name.
	for _, group := range []struct {
		category string
		commands []*cli.Command
	}{
		{"Begin", []*cli.Command{runCommand(), rerunCommand(), sweepCommand(), applyCommand()}},
		{"Look", []*cli.Command{listCommand(), getCommand(), eventsCommand(), logsCommand(), metricsCommand(), waitCommand(), outputsCommand(), copyCommand(), uiCommand()}},
		{"Control", []*cli.Command{attachCommand(), stopCommand(), suspendCommand(), resumeCommand(), deleteCommand()}},
		{"Keep", keepingCommands()},
		{"Set up", []*cli.Command{runtimeCommand(), secretCommand(), configCommand(), completionCommand(), completeCommand()}},
	} {
		for _, command := range group.commands {
			command.Category, command.Flags = group.category, append(command.Flags, clusterFlags(command.Name)...)
			settle(command)
		}
		app.Commands = append(app.Commands, group.commands...)
	}
	return app
}

// settle makes a misused flag bad input, and keeps a job named "help" or "h" from being taken for a request for help.
func settle(command *cli.Command) {
	command.HideHelpCommand = true
	command.OnUsageError = func(c *cli.Context, err error, _ bool) error {
		return spec.Invalid("%v; see `%s --help`", err, c.Command.HelpName)
	}
	for _, sub := range command.Subcommands {
		settle(sub)
	}
}
