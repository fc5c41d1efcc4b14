package commands

import (
	"cmp"
	"context"
	"strings"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"handcar/spec"
	"handcar/store"
)

func runtimeCommand(ios *streams) *cli.Command {
	opts := &showOptions{}
	return &cli.Command{
		Name: "runtime", Aliases: []string{"runtimes"}, Usage: "list, show and delete runtimes",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "list the runtimes that jobs can use",
				Flags:  []cli.Flag{opts.namespaceFlag(), opts.allNamespacesFlag(), outputFlag(&opts.format)},
				Action: action(ios, opts, runRuntimeList),
			},
			{
				Name: "get", Usage: "show the namespace's runtime of this name, else the cluster-wide one", ArgsUsage: "NAME",
				Flags:  []cli.Flag{opts.namespaceFlag(), outputFlag(&opts.format, formatYAML)},
				Before: operands(&opts.name),
				Action: action(ios, opts, runRuntimeGet),
			},
			{
				Name: "delete", Usage: "delete a runtime; jobs already submitted keep it", ArgsUsage: "NAME",
				Flags:  []cli.Flag{opts.namespaceFlag()},
				Before: operands(&opts.name),
				Action: action(ios, opts, runRuntimeDelete),
			},
		},
	}
}

func runRuntimeList(_ context.Context, ios *streams, conn *connection, opts *showOptions) error {
	runtimes, err := conn.local.UsableRuntimes(conn.scope)
	if err != nil {
		return err
	}
	return ios.show(opts.format, runtimes, func() { ios.printFitted(runtimeTable(runtimes...)) })
}

func runtimeTable(runtimes ...spec.Runtime) *table {
	t := newTable("NAME", "SCOPE", "FRAMEWORK", "PACKAGES")
	for _, runtime := range runtimes {
		scope := cmp.Or(when(runtime.Builtin, "built in"), when(runtime.Namespace != "", "namespace "+runtime.Namespace), "cluster-wide")
		t.add(runtime.Name, scope, runtime.Framework, strings.Join(runtime.Packages, " "))
	}
	return t
}

func runRuntimeGet(_ context.Context, ios *streams, conn *connection, opts *showOptions) error {
	runtime, err := conn.local.Runtime(conn.id(opts.name))
	if err != nil {
		return err
	}
	if opts.format == formatYAML {
		text, err := yaml.JSONToYAML(runtime.Manifest)
		ios.printf("%s", text)
		return err
	}
	return ios.show(opts.format, runtime, func() { ios.printTable(runtimeTable(runtime)) })
}

func runRuntimeDelete(_ context.Context, ios *streams, conn *connection, opts *showOptions) error {
	id := conn.id(opts.name)
	runtime, err := conn.local.Runtime(id)
	if err != nil {
		return err
	}
	// Someone who names a namespace does not mean the runtime that all namespaces share.
	if runtime.Namespace == "" && (opts.namespace != "" || id.Name != opts.name) {
		return spec.Invalid("namespace %s has no runtime %s of its own; leave out the namespace to delete the cluster-wide one", id.Namespace, id.Name)
	}
	if err = conn.local.DeleteRuntime(runtime); err == nil {
		ios.printf("%s %s deleted\n", runtime.Kind, runtime.ID)
	}
	return err
}

func secretCommand(ios *streams) *cli.Command {
	opts := &showOptions{}
	return &cli.Command{
		Name: "secret", Usage: "delete Secrets",
		Subcommands: []*cli.Command{{
			Name: "delete", Usage: "delete a Secret; jobs already submitted keep its values", ArgsUsage: "NAME",
			Flags:  []cli.Flag{opts.namespaceFlag()},
			Before: operands(&opts.name),
			Action: action(ios, opts, runSecretDelete),
		}},
	}
}

func runSecretDelete(_ context.Context, ios *streams, conn *connection, opts *showOptions) error {
	id := conn.id(opts.name)
	err := conn.local.Store.Update(store.Synced, func(tx *store.Tx) error { return tx.DeleteSecret(id) })
	if err == nil {
		ios.printf("%s %s deleted\n", spec.KindSecret, id)
	}
	return err
}
