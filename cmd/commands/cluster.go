package commands

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"handcar/runner"
	"handcar/runner/cluster"
	"handcar/runner/logs"
	"handcar/spec"
	"handcar/store"
)

// clusterFlags returns the flags that take a command to a cluster, if it can go to one.
func clusterFlags(command string) []cli.Flag {
	switch command {
	case "list", "get", "events", "logs", "wait", "stop", "delete":
		return []cli.Flag{textFlag("cluster", "work on the cluster of the kubeconfig's `CONTEXT`")}
	case "run", "rerun":
		return []cli.Flag{
			textFlag("cluster", "send the job to Kubeflow Trainer, on the cluster of the kubeconfig's `CONTEXT`"),
			textFlag("image", "on a cluster, run the nodes in `IMAGE`"),
			textFlag("storage", "on a cluster, claim a volume of `SIZE` for /workspace, or 0 for none (default: 20Gi)"),
			textFlag("storage-class", "on a cluster, take that volume from the class `NAME`"),
		}
	}
	return nil
}

// choosePlace points the command at this machine or at a cluster.
func (c *call) choosePlace() (err error) {
	c.place = c.runner
	if !c.onCluster() {
		for _, flag := range []string{"image", "storage", "storage-class"} {
			if c.cli.IsSet(flag) {
				return spec.Invalid("--%s has a meaning only on a cluster; add --cluster CONTEXT, or drop it", flag)
			}
		}
		return nil
	}
	c.cluster, err = cluster.Open(c.cli.String("cluster"))
	switch {
	case err == nil:
		c.place = c.cluster
	case c.cli.Bool("dry-run"):
		remark("%v; a dry run goes on without it", err)
		return nil
	}
	return err
}

func (c *call) onCluster() bool { return c.cli.IsSet("cluster") }

// ship packs the jobs for the cluster, and then sends or prints them.
func (c *call) ship(s runner.Submission, pack func(runner.Destination) error) error {
	if len(s.Bundle.Sweeps) > 0 {
		return spec.Invalid("an OptimizationJob cannot go to a cluster, where no controller runs it; send each trial with `handcar run --cluster`")
	}
	options := cluster.Options{Image: c.cli.String("image"), Storage: c.cli.String("storage"), StorageClass: c.cli.String("storage-class")}
	if !slices.ContainsFunc(s.Bundle.Jobs, func(m *spec.Manifest) bool { return m.Namespace == spec.DefaultNamespace }) && !c.cli.IsSet("namespace") {
		options.Namespace = c.namespace()
	}
	to, dryRun := c.cluster, c.cli.Bool("dry-run")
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
		return c.printShipment(shipment)
	}
	return c.start(runner.Submission{}, func(runner.Submission) ([]store.Job, error) {
		ctx, release := signal.NotifyContext(c.cli.Context, syscall.SIGINT, syscall.SIGTERM)
		defer release()
		jobs, err := shipment.Send(ctx)
		if errors.Is(err, context.Canceled) {
			remark("interrupted: %v", err)
			return nil, exitWith(exitInterrupted)
		}
		return jobs, err
	})
}

func (c *call) printShipment(shipment *cluster.Shipment) (err error) {
	manifests, notices := shipment.Manifests()
	for _, notice := range notices {
		remark("%s", logs.Printable(notice))
	}
	if c.wantsJSON() {
		return c.printJSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": manifests})
	}
	for i, manifest := range manifests {
		text, yamlErr := yaml.Marshal(manifest)
		c.printf("%s%s", when(i > 0, "---\n"), text)
		err = cmp.Or(err, yamlErr)
	}
	return err
}

// lastLines returns the end of the log of the step that failed, or nothing if that cannot be read.
func (c *call) lastLines(job store.Job, count int) []string {
	if !c.onCluster() {
		return logs.LastLines(c.runner.Home.Job(job.ID).Log(job.FailedStep), count)
	}
	var text strings.Builder
	_ = c.place.Logs(context.Background(), job.ID, runner.LogOptions{Tail: count}, &text) // `logs` says why not
	return logs.PlainLines(text.String())
}

// wayBack is the command that returns to a job that was left running.
func (c *call) wayBack(id spec.ID) string {
	if c.onCluster() {
		return "handcar logs -f --cluster " + c.cluster.Context + " " + id.String()
	}
	return "handcar attach " + reference(id)
}

func (c *call) runOnCluster(s runner.Submission) error {
	return c.ship(s, func(to runner.Destination) error { return c.runner.Pack(c.cli.Context, s, to, os.Stderr) })
}

func (c *call) rerunOnCluster(again runner.Rerun, s runner.Submission) error {
	return c.ship(s, func(to runner.Destination) error { return c.runner.PackRerun(c.cli.Context, again, s, to, os.Stderr) })
}
