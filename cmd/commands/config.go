package commands

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner/gpu"
	"handcar/runner/host"
)

type configOptions struct {
	connectOptions
	key, value string
	format     format
}

func configCommand(ios *streams) *cli.Command {
	opts := &configOptions{}
	return &cli.Command{
		Name: "config", Usage: "set what the queue gives out, and what runs when a job ends",
		Description: "cpus and memory are what all jobs together may ask for; gpus lists device indexes, or is none.\n" +
			"input-budget is how much of a job's project, dataset and model is stored at submit; mounts and import-ahead are auto or off.\n" +
			"gpu-ignore lists the programs and process IDs that never make a GPU busy, or is all.\n" +
			"notify is a shell command that gets HANDCAR_JOB, HANDCAR_NAMESPACE, HANDCAR_STATUS, HANDCAR_REASON and HANDCAR_MESSAGE.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "show the settings in force", Flags: []cli.Flag{outputFlag(&opts.format)},
				Action: action(ios, opts, runConfigList),
			},
			{
				Name: "get", Usage: "print one setting", ArgsUsage: "KEY", Flags: []cli.Flag{outputFlag(&opts.format)},
				Before: operands(&opts.key),
				Action: action(ios, opts, runConfigGet),
			},
			{
				Name: "set", Usage: "override what is detected", ArgsUsage: "KEY VALUE",
				Before: operands(&opts.key, &opts.value),
				Action: action(ios, opts, runConfigSet),
			},
			{
				Name: "unset", Usage: "go back to what is detected", ArgsUsage: "KEY",
				Before: operands(&opts.key),
				Action: action(ios, opts, runConfigSet),
			},
		},
	}
}

func runConfigGet(_ context.Context, ios *streams, conn *connection, opts *configOptions) error {
	if err := host.CheckKey(opts.key); err != nil {
		return err
	}
	values, _, err := configValues(ios, conn)
	if err != nil {
		return err
	}
	return ios.show(opts.format, values[opts.key], func() { ios.printf("%s\n", values[opts.key]) })
}

// runConfigSet unsets a key whose value is empty.
func runConfigSet(_ context.Context, _ *streams, conn *connection, opts *configOptions) error {
	return conn.local.SetConfig(opts.key, opts.value)
}

// configValues returns every setting's value, and separately those that the user set.
func configValues(ios *streams, conn *connection) (values, set map[string]string, err error) {
	config, err := host.Read(conn.local.Store.Reader)
	if err != nil {
		return nil, nil, err
	}
	devices, err := gpu.Inventory(string(conn.local.Store.Home), config.GPUs)
	if err != nil {
		ios.remark("%v", err)
	}
	var indexes []string
	for _, device := range devices {
		indexes = append(indexes, strconv.Itoa(device.Index))
	}
	set, err = conn.local.Store.Settings()
	return map[string]string{
		"cpus":       strconv.FormatFloat(float64(config.MilliCPU)/1000, 'f', -1, 64),
		"memory":     cmp.Or(set["memory"], strconv.FormatInt(config.Memory>>20, 10)+"Mi"),
		"gpus":       cmp.Or(strings.Join(indexes, ","), "none"),
		"gpu-ignore": strings.Join(config.GPUIgnore, ","),
		"notify":     config.Notify,

		"input-budget": cmp.Or(set["input-budget"], strconv.FormatInt(config.InputBudget>>30, 10)+"Gi"),
		"mounts":       cmp.Or(set["mounts"], "auto"),
		"import-ahead": cmp.Or(set["import-ahead"], "auto"),
	}, set, err
}

func runConfigList(_ context.Context, ios *streams, conn *connection, opts *configOptions) error {
	values, set, err := configValues(ios, conn)
	if err != nil {
		return err
	}
	return ios.show(opts.format, values, func() {
		t := newTable("KEY", "FROM", "VALUE")
		for _, key := range host.Keys() {
			t.add(key, cmp.Or(when(set[key] != "", "config set"), "default"), values[key])
		}
		ios.printTable(t)
	})
}
