package commands

import (
	"context"
	"errors"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"sigs.k8s.io/yaml"

	"handcar/runner"
	"handcar/runner/cluster"
	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
)

// ship packs the jobs for the cluster, and then sends or prints them.
func ship(ctx context.Context, ios *streams, conn *connection, opts *submitOptions, s runner.Submission, pack func(runner.Destination) error) error {
	if len(s.Bundle.Sweeps) > 0 {
		return spec.Invalid("an OptimizationJob cannot go to a cluster, where no controller runs it; send each trial with `handcar run --cluster`")
	}
	options := opts.shipping
	if !slices.ContainsFunc(s.Bundle.Jobs, func(m *spec.Manifest) bool { return m.Namespace == spec.DefaultNamespace }) && opts.namespace == "" {
		options.Namespace = conn.namespace
	}
	to, dryRun := conn.cluster, opts.dryRun
	if dryRun {
		to = nil
	}
	shipment, err := cluster.NewShipment(to, options)
	if err != nil {
		return err
	}
	if err := pack(shipment); err != nil {
		return err
	}
	if dryRun {
		return printShipment(ios, opts.format, shipment)
	}
	return start(ctx, ios, conn, opts.startOptions, runner.Submission{}, func(runner.Submission) ([]store.Job, error) {
		ctx, release := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer release()
		jobs, err := shipment.Send(ctx)
		if errors.Is(err, context.Canceled) {
			ios.remark("interrupted: %v", err)
			return nil, exitWith(exitInterrupted)
		}
		return jobs, err
	})
}

func printShipment(ios *streams, as format, shipment *cluster.Shipment) error {
	manifests, notices := shipment.Manifests()
	for _, notice := range notices {
		ios.remark("%s", logs.Printable(notice))
	}
	if as == formatJSON {
		return ios.printJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": manifests})
	}
	for i, manifest := range manifests {
		text, err := yaml.Marshal(manifest)
		if err != nil {
			return err
		}
		ios.printf("%s%s", when(i > 0, "---\n"), text)
	}
	return nil
}

// lastLines returns the end of the log of the step that failed, or nothing if that cannot be read.
func (c *connection) lastLines(job store.Job, count int) []string {
	if !c.onCluster {
		return logs.LastLines(c.runner.Home.Job(job.ID).Log(job.FailedStep), count)
	}
	var text strings.Builder
	_ = c.place.Logs(context.Background(), job.ID, runner.LogOptions{Tail: count}, &text) // `logs` says why not
	return logs.PlainLines(text.String())
}

// reattachCommand is the command that returns to a job that was left running.
func (c *connection) reattachCommand(id spec.ID) string {
	if c.onCluster {
		return "handcar logs -f --cluster " + c.cluster.Context + " " + id.String()
	}
	return "handcar attach " + reference(id)
}
