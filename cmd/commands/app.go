// Package commands is Handcar's command line: parsing and presentation, and no job logic. Results go
// to standard output and remarks to standard error.
//
// Each command has three parts: an options struct, a declaration that ties each flag and argument to
// a field of it, and a run function that takes a context, streams, a connection and the options.
// logs.go is a short example.
package commands

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"handcar/runner"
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
	exitUnreachable = 255
)

// exitWith ends a command that has already said all there is to say.
type exitWith int

func (e exitWith) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Main runs one command, and returns its exit code.
func Main(args []string) int {
	return execute(context.Background(), newStreams(os.Stdin, os.Stdout, os.Stderr), args)
}

// execute is the one place that turns a command's error into a message and an exit code.
func execute(ctx context.Context, ios *streams, args []string) int {
	err := runApp(ctx, newApp(ios), args)
	if flushErr := ios.out.Flush(); err == nil {
		err = flushErr
	}
	if code := new(exitWith); errors.As(err, code) {
		return int(*code)
	}
	if err == nil {
		return 0
	}
	ios.remark("%v", err)
	switch {
	case store.IsDamage(err):
		ios.remark("`handcar doctor` says what happened to the database, and brings the records back")
	case errors.As(err, new(*spec.InputError)):
		return exitBadInput
	case errors.Is(err, store.ErrNotFound):
		if ios.hints.byDefault {
			ios.remark("this project's default is %s; for this machine's jobs, add --on %s", ios.hints.flags, thisMachine)
		}
		return exitNotFound
	case errors.Is(err, context.DeadlineExceeded):
		return exitTimedOut
	case errors.Is(err, runner.ErrUnreachable):
		return exitUnreachable
	}
	return exitFailed
}

func runApp(ctx context.Context, app *cli.App, args []string) error {
	args, err := arrange(app, args)
	if err != nil {
		return err
	}
	return app.RunContext(ctx, args)
}

func newApp(ios *streams) *cli.App {
	app := &cli.App{
		Name: "handcar", HelpName: "handcar", Usage: "run training jobs on this machine", Version: Version,
		Writer: ios.stdout, ErrWriter: ios.stderr,
		// Values arrive literally, commas included.
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
	}
	// Help sorts the categories by name.
	for _, group := range []struct {
		category string
		commands []*cli.Command
	}{
		{"Begin", []*cli.Command{runCommand(ios), rerunCommand(ios), sweepCommand(ios), applyCommand(ios)}},
		{"Look", []*cli.Command{listCommand(ios), getCommand(ios), eventsCommand(ios), logsCommand(ios), metricsCommand(ios), paramsCommand(ios), waitCommand(ios), outputsCommand(ios), copyCommand(ios), uiCommand(ios)}},
		{"Control", []*cli.Command{attachCommand(ios), stopCommand(ios), suspendCommand(ios), resumeCommand(ios), labelCommand(ios), noteCommand(ios), deleteCommand(ios)}},
		{"Keep", []*cli.Command{diffCommand(ios), exportCommand(ios), importCommand(ios), pullCommand(ios), pruneCommand(ios), gcCommand(ios), doctorCommand(ios)}},
		{"Set up", []*cli.Command{runtimeCommand(ios), secretCommand(ios), configCommand(ios), completionCommand(ios), completeCommand(ios), serveCommand(ios)}},
	} {
		for _, command := range group.commands {
			command.Category = group.category
			applyConventions(command)
		}
		app.Commands = append(app.Commands, group.commands...)
	}
	ios.hints.commands = app.Commands
	return app
}

// applyConventions makes a misused flag or a surplus argument bad input, and keeps a job named "help" or "h"
// from being taken for a request for help.
func applyConventions(command *cli.Command) {
	command.HideHelpCommand = true
	if command.Before == nil && len(command.Subcommands) == 0 {
		command.Before = operands()
	}
	command.OnUsageError = func(c *cli.Context, err error, _ bool) error {
		return spec.Invalid("%v; see `%s --help`", err, c.Command.HelpName)
	}
	for _, sub := range command.Subcommands {
		applyConventions(sub)
	}
}
