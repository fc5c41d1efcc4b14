package commands

import (
	"cmp"
	"strings"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"handcar/spec"
	"handcar/store"
)

func runtimeCommand() *cli.Command {
	return &cli.Command{
		Name: "runtime", Aliases: []string{"runtimes"}, Usage: "list, show and delete runtimes",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "list the runtimes that jobs can use",
				Flags:  []cli.Flag{namespaceFlag(), allNamespacesFlag(), outputFlag()},
				Action: action(0, 0, (*call).listRuntimes),
			},
			{
				Name: "get", Usage: "show the namespace's runtime of this name, else the cluster-wide one", ArgsUsage: "NAME",
				Flags:  []cli.Flag{namespaceFlag(), outputFlag("yaml")},
				Action: action(1, 1, (*call).getRuntime),
			},
			{
				Name: "delete", Usage: "delete a runtime; jobs already submitted keep it", ArgsUsage: "NAME",
				Flags:  []cli.Flag{namespaceFlag()},
				Action: action(1, 1, (*call).deleteRuntime),
			},
		},
	}
}

func (c *call) listRuntimes() error {
	runtimes, err := c.runner.UsableRuntimes(c.scope())
	if err != nil {
		return err
	}
	return c.show(runtimes, func() { runtimeTable(runtimes...).writeFitted(c.out) })
}

func runtimeTable(runtimes ...spec.Runtime) *table {
	t := newTable("NAME", "SCOPE", "FRAMEWORK", "PACKAGES")
	for _, runtime := range runtimes {
		scope := cmp.Or(when(runtime.Builtin, "built in"), when(runtime.Namespace != "", "namespace "+runtime.Namespace), "cluster-wide")
		t.add(runtime.Name, scope, runtime.Framework, strings.Join(runtime.Packages, " "))
	}
	return t
}

func (c *call) getRuntime() error {
	runtime, err := c.runner.Runtime(c.id(c.cli.Args().First()))
	if err != nil {
		return err
	}
	if c.cli.String("output") == "yaml" {
		text, err := yaml.JSONToYAML(runtime.Manifest)
		c.printf("%s", text)
		return err
	}
	return c.show(runtime, func() { runtimeTable(runtime).writeTo(c.out) })
}

func (c *call) deleteRuntime() error {
	id := c.id(c.cli.Args().First())
	runtime, err := c.runner.Runtime(id)
	if err != nil {
		return err
	}
	// Someone who names a namespace does not mean the runtime that all namespaces share.
	if runtime.Namespace == "" && (c.cli.IsSet("namespace") || id.Name != c.cli.Args().First()) {
		return spec.Invalid("namespace %s has no runtime %s of its own; leave out the namespace to delete the cluster-wide one", id.Namespace, id.Name)
	}
	if err = c.runner.DeleteRuntime(runtime); err == nil {
		c.printf("%s %s deleted\n", runtime.Kind, runtime.ID)
	}
	return err
}

func secretCommand() *cli.Command {
	return &cli.Command{
		Name: "secret", Usage: "delete Secrets",
		Subcommands: []*cli.Command{{
			Name: "delete", Usage: "delete a Secret; jobs already submitted keep its values", ArgsUsage: "NAME",
			Flags: []cli.Flag{namespaceFlag()},
			Action: action(1, 1, func(c *call) error {
				id := c.id(c.cli.Args().First())
				err := c.runner.Update(store.Synced, func(tx *store.Tx) error { return tx.DeleteSecret(id) })
				if err == nil {
					c.printf("%s %s deleted\n", spec.KindSecret, id)
				}
				return err
			}),
		}},
	}
}
