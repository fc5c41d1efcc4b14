package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"handcar/cmd/web"
	"handcar/spec"
)

type uiOptions struct {
	connectOptions
	port int
}

func uiCommand(ios *streams) *cli.Command {
	opts := &uiOptions{}
	return &cli.Command{
		Name: "ui", Usage: "serve a web page of all jobs, on this machine only",
		Flags:  []cli.Flag{&cli.IntFlag{Name: "port", Usage: "listen on `PORT`", DefaultText: "any that is free", Destination: &opts.port}, opts.onFlag()},
		Action: action(ios, opts, runUI),
	}
}

func runUI(ctx context.Context, ios *streams, conn *connection, opts *uiOptions) error {
	port := opts.port
	if port < 0 || port > 65535 {
		return spec.Invalid("--port %d is not a port; give one from 1 to 65535", port)
	}
	server, err := web.Listen(conn.backend, port)
	if errors.Is(err, syscall.EADDRINUSE) {
		return spec.Invalid("--port %d is in use; give another, or leave the flag out to take any that is free", port)
	}
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// No browser is started: the token would stand in its arguments, which every user can read.
	ios.printf("%s\n", server.Link())
	if err := ios.out.Flush(); err != nil {
		return err
	}
	ios.remark("paste this link into your browser; whoever has it can see, stop and rerun your jobs. Ctrl-C ends the page, not the jobs")
	if os.Getenv("SSH_CONNECTION") != "" {
		ios.remark("from your own computer, forward the port first: ssh -N -L %d:127.0.0.1:%[1]d HOST", server.Port())
	}
	return server.Serve(ctx)
}
