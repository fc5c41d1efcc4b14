package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/kube"
	"handcar/runner/local"
	"handcar/runner/slurm"
	"handcar/runner/ssh"
	"handcar/spec"
	"handcar/store"
)

// connectOptions say where a command works. Every command's options embed them.
type connectOptions struct {
	// namespace is empty unless the user named one.
	namespace     string
	allNamespaces bool
	// cluster is a context of the kubeconfig, or empty for this machine.
	cluster        string
	clusterOptions kube.Options
	// on is an SSH destination. takesOn is set for the commands that have the flag.
	on      string
	takesOn bool
}

// connection is this machine's home, and the backend where a command's jobs are.
type connection struct {
	local   *local.Runner
	backend runner.Place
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
		defer conn.close()
		return conn.pointToSweep(c.Context, run(c.Context, ios, conn, opts), c.Args().First())
	}
}

func (o *connectOptions) connect(ios *streams) (*connection, error) {
	return o.connectWith(ios, local.Open, false)
}

// connectWith is the one place that opens the home and the backend.
func (o *connectOptions) connectWith(ios *streams, open func(store.Home) (*local.Runner, error), dryRun bool) (*connection, error) {
	if err := o.findDestination(ios); err != nil {
		return nil, err
	}
	home, err := store.FindHome()
	if err != nil {
		return nil, err
	}
	r, err := open(home)
	if err != nil {
		return nil, err
	}
	if err := r.Recover(); err != nil {
		ios.remark("a job that has died may not show as such yet: %v", err)
	}
	conn := &connection{local: r}
	if conn.backend, err = o.openBackend(ios, r, dryRun); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	ios.hints.flags = cmp.Or(conn.backend.Info().Flags, ios.hints.flags)
	if conn.namespace = cmp.Or(o.namespace, conn.backend.Info().Namespace); !o.allNamespaces {
		conn.scope = conn.namespace
	}
	return conn, nil
}

// openBackend is the one place that asks which backend the flags name. A new one needs a case here.
func (o *connectOptions) openBackend(ios *streams, home *local.Runner, dryRun bool) (runner.Place, error) {
	given := o.clusterOptions
	clusterFlag := cmp.Or(when(given.Image != "", "image"), when(given.Storage != "", "storage"), when(given.StorageClass != "", "storage-class"))
	switch {
	case o.cluster != "":
		cluster, err := o.openCluster(ios, dryRun)
		return runner.WithoutHome{Backend: cluster}, err
	case clusterFlag != "":
		return nil, spec.Invalid("--%s has a meaning only on a cluster; add --cluster CONTEXT, or drop it", clusterFlag)
	case o.on == slurm.Scheme:
		return runner.WithoutHome{Backend: local.SlurmBackend{Runner: home}}, nil
	case o.on != "":
		return ssh.Open(ssh.Options{Destination: o.on, Version: Version, Log: ios.stderr})
	}
	return runner.WithoutHome{Backend: home}, nil
}

// openToSubmit starts a supervisor early, unless the job is for another place.
func (o *connectOptions) openToSubmit(home store.Home) (*local.Runner, error) {
	if o.on+o.cluster != "" {
		return local.Open(home)
	}
	return local.OpenToSubmit(home)
}

// openCluster lets a dry run do without a kubeconfig.
func (o *connectOptions) openCluster(ios *streams, dryRun bool) (*kube.Cluster, error) {
	o.clusterOptions.NamespaceGiven = o.namespace != ""
	cluster, err := kube.New(o.cluster, o.clusterOptions)
	if err != nil {
		return nil, err
	}
	if err = cluster.LoadKubeconfig(); err != nil && dryRun {
		ios.remark("%v; a dry run goes on without it", err)
		return cluster, nil
	}
	return cluster, err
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

func (c *connection) close() {
	c.backend.Disconnect()
	_ = c.local.Close() // every transaction has been committed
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

func (c *connection) job(ctx context.Context, name string) (store.Job, error) {
	return c.backend.Job(ctx, c.id(name))
}

// pointToSweep adds to the error of a command that was given a sweep's name for a job's.
func (c *connection) pointToSweep(ctx context.Context, err error, name string) error {
	id := c.id(name)
	if !notFound(err) || !strings.HasPrefix(err.Error(), fmt.Sprintf("job %q", id.Name)) {
		return err
	}
	if _, absent := c.backend.Sweep(ctx, id); absent != nil {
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

// reattachCommand is the command that returns to a job that was left running.
func (c *connection) reattachCommand(id spec.ID) string {
	if info := c.backend.Info(); info.Terminal {
		return c.command("attach", reference(id))
	}
	return c.command("logs -f", id.String())
}

// command words a command that works where this one does.
func (c *connection) command(verb, operands string) string {
	return strings.TrimSpace("handcar "+verb+" "+c.backend.Info().Flags) + " " + operands
}

func notFound(err error) bool { return errors.Is(err, store.ErrNotFound) }
