package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/cluster"
	"handcar/spec"
	"handcar/store"
)

// connectOptions say where a command works. Every command's options embed them.
type connectOptions struct {
	// namespace is empty unless the user named one.
	namespace     string
	allNamespaces bool
	// cluster is a context of the kubeconfig, or empty for this machine.
	cluster string
}

// connection is an open home, and the place where a command's jobs are.
type connection struct {
	runner *runner.Runner
	// place is the runner, or with --cluster that cluster.
	place     runner.Place
	cluster   *cluster.Cluster
	onCluster bool
	// namespace is that of the names that the user typed. scope is the one to list, or empty for all.
	namespace, scope string
}

type connector interface {
	connect(*streams) (*connection, error)
}

// action connects as the options say, and calls the command's run function with them.
func action[O connector](ios *streams, opts O, run func(context.Context, *streams, *connection, O) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		conn, err := opts.connect(ios)
		if err != nil {
			return err
		}
		defer conn.runner.Close()
		return conn.pointToSweep(run(c.Context, ios, conn, opts), c.Args().First())
	}
}

func (o *connectOptions) connect(ios *streams) (*connection, error) {
	return o.connectWith(ios, runner.Open, false)
}

// connectWith is the one place that opens the home and the cluster. A dry run can do without the cluster.
func (o *connectOptions) connectWith(ios *streams, open func(store.Home) (*runner.Runner, error), dryRun bool) (*connection, error) {
	home, err := store.FindHome()
	if err != nil {
		return nil, err
	}
	r, err := open(home)
	if err != nil {
		return nil, err
	}
	if err := r.Recover(); err != nil {
		ios.remark("could not check for jobs whose supervisor has died: %v", err)
	}
	conn := &connection{runner: r, place: r, onCluster: o.cluster != "", namespace: o.localNamespace()}
	if conn.onCluster {
		switch conn.cluster, err = cluster.Open(o.cluster); {
		case err == nil:
			conn.place, conn.namespace = conn.cluster, cmp.Or(o.namespace, conn.cluster.Namespace)
		case dryRun:
			ios.remark("%v; a dry run goes on without it", err)
		default:
			r.Close()
			return nil, err
		}
	}
	if !o.allNamespaces {
		conn.scope = conn.namespace
	}
	return conn, nil
}

func (o *connectOptions) localNamespace() string { return cmp.Or(o.namespace, spec.DefaultNamespace) }

func (o *connectOptions) namespaceFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "namespace", Aliases: []string{"n"}, Usage: "work in `NAMESPACE`", DefaultText: spec.DefaultNamespace, Destination: &o.namespace,
		Action: func(_ *cli.Context, namespace string) error {
			return spec.ValidateID(spec.ID{Namespace: namespace, Name: "any"})
		},
	}
}

func (o *connectOptions) allNamespacesFlag() cli.Flag {
	return switchFlag(&o.allNamespaces, "all-namespaces", "look in every namespace", "A")
}

func (o *connectOptions) clusterFlag() cli.Flag {
	return textFlag(&o.cluster, "cluster", "work on the cluster of the kubeconfig's `CONTEXT`")
}

// id reads NAME, or NAMESPACE/NAME.
func (c *connection) id(name string) spec.ID { return idIn(c.namespace, name) }

func idIn(namespace, name string) spec.ID {
	if namespace, name, qualified := strings.Cut(name, "/"); qualified && namespace != "" {
		return spec.ID{Namespace: namespace, Name: name}
	}
	return spec.ID{Namespace: namespace, Name: name}
}

func (c *connection) ids(names []string) (ids []spec.ID) {
	for _, name := range names {
		ids = append(ids, c.id(name))
	}
	return ids
}

func (c *connection) job(name string) (store.Job, error) { return c.place.Job(c.id(name)) }

// pointToSweep adds to the error of a command that was given a sweep's name for a job's.
func (c *connection) pointToSweep(err error, name string) error {
	id := c.id(name)
	if !notFound(err) || c.onCluster || !strings.HasPrefix(err.Error(), fmt.Sprintf("job %q", id.Name)) {
		return err
	}
	if _, absent := c.runner.Sweep(id); absent != nil {
		return err
	}
	return fmt.Errorf("%w; it is a sweep: `handcar sweep rank %s` shows it, and `-l sweep=%s` selects its trials", err, name, id.Name)
}

// reference is how the user names the job in a later command.
func reference(id spec.ID) string {
	if id.Namespace == spec.DefaultNamespace {
		return id.Name
	}
	return id.String()
}

func notFound(err error) bool { return errors.Is(err, store.ErrNotFound) }
