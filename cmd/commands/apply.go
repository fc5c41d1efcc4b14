package commands

import (
	"context"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
)

type applyOptions struct {
	connectOptions
	file string
}

func applyCommand(ios *streams) *cli.Command {
	opts := &applyOptions{}
	return &cli.Command{
		Name: "apply", Usage: "store runtimes, runtime classes and Secrets, and submit jobs detached", ArgsUsage: "-f FILE",
		Flags:  []cli.Flag{opts.namespaceFlag(), textFlag(&opts.file, "file", "read a YAML or JSON `FILE`, or - for standard input", "f")},
		Action: action(ios, opts, runApply),
	}
}

func runApply(ctx context.Context, ios *streams, conn *connection, opts *applyOptions) error {
	if opts.file == "" {
		return spec.Invalid("nothing to apply; write handcar apply -f FILE")
	}
	s, err := submissionFrom(ios, opts.file, opts.namespace)
	if err == nil {
		err = applyFlags(spec.Flags{}, s)
	}
	if err != nil {
		return err
	}
	jobs, err := runner.Submit(ctx, conn.local.Store, conn.backend, s, runner.Console{Window: ios.windowSize(), Log: ios.stderr})
	if err != nil {
		return err
	}
	for _, runtime := range s.Bundle.Runtimes {
		ios.remark("applied %s %s", runtime.Kind, runtime.ID)
	}
	for _, class := range s.Bundle.Classes {
		ios.remark("applied %s %s%s", spec.KindRuntimeClass, class.Name,
			when(len(class.ClusterOnly) > 0, "; these have a meaning only on a cluster: "+strings.Join(class.ClusterOnly, ", ")))
	}
	for _, secret := range s.Bundle.Secrets {
		ios.remark("applied %s %s", spec.KindSecret, secret.ID)
	}
	return announce(ctx, ios, conn, "", jobs)
}
