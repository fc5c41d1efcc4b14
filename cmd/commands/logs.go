package commands

import (
	"context"
	"io"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/spec"
)

type logsOptions struct {
	connectOptions
	name   string
	log    runner.LogOptions
	format format
}

func logsCommand(ios *streams) *cli.Command {
	opts := &logsOptions{log: runner.LogOptions{Tail: runner.AllLines}}
	return &cli.Command{
		Name: "logs", Usage: "print what a step of a job wrote", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			opts.namespaceFlag(), opts.onFlag(), outputFlag(&opts.format),
			switchFlag(&opts.log.Follow, "follow", "go on until the job ends", "f"),
			textFlag(&opts.log.Step, "step", "the log of `STEP` (default: node-0, or the step that failed)"),
			&cli.IntFlag{Name: "tail", Usage: "only the last `N` lines", DefaultText: "all", Destination: &opts.log.Tail},
			opts.clusterFlag(),
		},
		Before: operands(&opts.name),
		Action: action(ios, opts, runLogs),
	}
}

func runLogs(ctx context.Context, ios *streams, conn *connection, opts *logsOptions) error {
	if opts.log.Tail < runner.AllLines {
		return spec.Invalid("--tail %d is not a number of lines; give 0 or more", opts.log.Tail)
	}
	id := conn.id(opts.name)
	if opts.format != formatJSON {
		return conn.backend.Logs(ctx, id, opts.log, ios.stdout)
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(conn.backend.Logs(ctx, id, opts.log, writer)) }()
	return logs.CopyAsJSON(ios.stdout, reader)
}
