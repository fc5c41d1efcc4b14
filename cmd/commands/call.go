package commands

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"handcar/runner"
	"handcar/runner/cluster"
	"handcar/spec"
	"handcar/store"
)

// call is one use of a command, with the home open.
type call struct {
	cli    *cli.Context
	runner *runner.Runner
	// place is the runner, or with --cluster that cluster.
	place   runner.Place
	cluster *cluster.Cluster
	// out is flushed when the command returns.
	out *bufio.Writer
}

// anyNumber is the largest count of arguments, for a command with no limit.
const anyNumber = 1 << 30

// action wraps a command that takes from fewest to most arguments.
func action(fewest, most int, do func(*call) error) cli.ActionFunc {
	return func(ctx *cli.Context) error {
		usage := strings.TrimSpace(ctx.Command.HelpName + " " + ctx.Command.ArgsUsage)
		if ctx.NArg() < fewest {
			return spec.Invalid("an argument is missing; write %s", usage)
		}
		if ctx.NArg() > most {
			return spec.Invalid("%q is one argument too many; write %s", ctx.Args().Get(most), usage)
		}
		home, err := store.FindHome()
		if err != nil {
			return err
		}
		open := runner.Open
		if slices.Contains([]string{"run", "rerun"}, ctx.Command.Name) && !ctx.IsSet("dry-run") && !ctx.IsSet("cluster") {
			open = runner.OpenToSubmit
		}
		r, err := open(home)
		if err != nil {
			return err
		}
		defer r.Close()
		if err := r.Recover(); err != nil {
			remark("could not check for jobs whose supervisor has died: %v", err)
		}
		c := &call{cli: ctx, runner: r, out: bufio.NewWriterSize(os.Stdout, 64<<10)}
		if err := c.choosePlace(); err != nil {
			return err
		}
		err = c.pointToSweep(do(c))
		return cmp.Or(err, c.out.Flush())
	}
}

// pointToSweep adds to the error of a command that was given a sweep's name for a job's.
func (c *call) pointToSweep(err error) error {
	name := c.cli.Args().First()
	if !notFound(err) || c.onCluster() || !strings.HasPrefix(err.Error(), fmt.Sprintf("job %q", c.id(name).Name)) {
		return err
	}
	if _, absent := c.runner.Sweep(c.id(name)); absent != nil {
		return err
	}
	return fmt.Errorf("%w; it is a sweep: `handcar sweep rank %s` shows it, and `-l sweep=%s` selects its trials", err, name, c.id(name).Name)
}

func namespaceFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "namespace", Aliases: []string{"n"}, Usage: "work in `NAMESPACE`", DefaultText: spec.DefaultNamespace,
		Action: func(_ *cli.Context, namespace string) error {
			return spec.ValidateID(spec.ID{Namespace: namespace, Name: "any"})
		},
	}
}

// outputFlag offers a table, JSON, and the formats named.
func outputFlag(more ...string) cli.Flag {
	formats := append([]string{"table", "json"}, more...)
	return &cli.StringFlag{
		Name: "output", Aliases: []string{"o"}, Usage: "print as `FORMAT`: " + strings.Join(formats, ", "),
		Action: func(_ *cli.Context, format string) error {
			if !slices.Contains(formats, format) {
				return spec.Invalid("-o %q is not a format of this command; use one of %s", format, strings.Join(formats, ", "))
			}
			return nil
		},
	}
}

func textFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage}
}

func listFlag(name, usage string, aliases ...string) cli.Flag {
	return repeatable{&cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}}
}

// repeatable is a flag that may be given several times.
type repeatable struct{ *cli.StringSliceFlag }

// String is its line of help, which urfave/cli would make twice as wide.
func (f repeatable) String() string {
	return textFlag(f.Name, f.Usage+" (repeatable)", f.Aliases...).String()
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

func (c *call) namespace() string {
	if c.cluster != nil {
		return cmp.Or(c.cli.String("namespace"), c.cluster.Namespace)
	}
	return c.localNamespace()
}

func (c *call) localNamespace() string {
	return cmp.Or(c.cli.String("namespace"), spec.DefaultNamespace)
}

// id reads NAME, or NAMESPACE/NAME.
func (c *call) id(name string) spec.ID { return idIn(c.namespace(), name) }

func idIn(namespace, name string) spec.ID {
	if namespace, name, qualified := strings.Cut(name, "/"); qualified && namespace != "" {
		return spec.ID{Namespace: namespace, Name: name}
	}
	return spec.ID{Namespace: namespace, Name: name}
}

func (c *call) ids() (ids []spec.ID) {
	for _, name := range c.cli.Args().Slice() {
		ids = append(ids, c.id(name))
	}
	return ids
}

// job returns the job that the first argument names.
func (c *call) job() (store.Job, error) { return c.place.Job(c.id(c.cli.Args().First())) }

// duration returns nil for a flag that was not given.
func (c *call) duration(flag string) (*time.Duration, error) {
	if !c.cli.IsSet(flag) {
		return nil, nil
	}
	value, err := spec.ParseDuration(c.cli.String(flag))
	if err != nil {
		return nil, spec.Invalid("--%s: %v", flag, err)
	}
	return &value, nil
}

// labels reads -l KEY=VALUE as a filter.
func (c *call) labels() (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range c.cli.StringSlice("label") {
		key, value, ok := strings.Cut(pair, "=")
		if earlier, given := labels[key]; !ok || given && earlier != value {
			return nil, spec.Invalid("-l %q: write KEY=VALUE, with each key once", pair)
		}
		labels[key] = value
	}
	return labels, nil
}

func (c *call) wantsJSON() bool { return c.cli.String("output") == "json" }

func (c *call) printJSON(value any) error {
	encoder := c.jsonEncoder()
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (c *call) jsonEncoder() *json.Encoder {
	encoder := json.NewEncoder(c.out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// show prints value as JSON if that was asked for, and otherwise calls plain.
func (c *call) show(value any, plain func()) error {
	if c.wantsJSON() {
		return c.printJSON(value)
	}
	plain()
	return nil
}

func (c *call) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// reference is how the user names the job in a later command.
func reference(id spec.ID) string {
	if id.Namespace == spec.DefaultNamespace {
		return id.Name
	}
	return id.String()
}

// notFound reports whether err is only that.
func notFound(err error) bool { return errors.Is(err, store.ErrNotFound) }
