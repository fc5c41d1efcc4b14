package commands

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/runner/gpu"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name: "config", Usage: "set what the queue gives out, and what runs when a job ends",
		Description: "cpus and memory are what all jobs together may ask for; gpus lists device indexes, or is none.\n" +
			"notify is a shell command that gets HANDCAR_JOB, HANDCAR_NAMESPACE, HANDCAR_STATUS, HANDCAR_REASON and HANDCAR_MESSAGE.",
		Subcommands: []*cli.Command{
			{
				Name: "list", Usage: "show the settings in force", Flags: []cli.Flag{outputFlag()},
				Action: action(0, 0, (*call).listConfig),
			},
			{
				Name: "get", Usage: "print one setting", ArgsUsage: "KEY", Flags: []cli.Flag{outputFlag()},
				Action: action(1, 1, func(c *call) error {
					key := c.cli.Args().First()
					values, _, err := c.configValues()
					if err = cmp.Or(runner.CheckConfigKey(key), err); err != nil {
						return err
					}
					return c.show(values[key], func() { c.printf("%s\n", values[key]) })
				}),
			},
			{
				Name: "set", Usage: "override what is detected", ArgsUsage: "KEY VALUE",
				Action: action(2, 2, func(c *call) error { return c.runner.SetConfig(c.cli.Args().First(), c.cli.Args().Get(1)) }),
			},
			{
				Name: "unset", Usage: "go back to what is detected", ArgsUsage: "KEY",
				Action: action(1, 1, func(c *call) error { return c.runner.SetConfig(c.cli.Args().First(), "") }),
			},
		},
	}
}

// configValues returns every setting's value, and separately those that the user set.
func (c *call) configValues() (values, set map[string]string, err error) {
	config, err := c.runner.Config()
	if err != nil {
		return nil, nil, err
	}
	devices, err := gpu.Inventory(string(c.runner.Home), config.GPUs)
	if err != nil {
		remark("%v", err)
	}
	var indexes []string
	for _, device := range devices {
		indexes = append(indexes, strconv.Itoa(device.Index))
	}
	set, err = c.runner.Settings()
	return map[string]string{
		"cpus":   strconv.FormatFloat(float64(config.MilliCPU)/1000, 'f', -1, 64),
		"memory": cmp.Or(set["memory"], strconv.FormatInt(config.Memory>>20, 10)+"Mi"),
		"gpus":   cmp.Or(strings.Join(indexes, ","), "none"),
		"notify": config.Notify,
	}, set, err
}

func (c *call) listConfig() error {
	values, set, err := c.configValues()
	if err != nil {
		return err
	}
	return c.show(values, func() {
		t := newTable("KEY", "FROM", "VALUE")
		for _, key := range runner.ConfigKeys() {
			t.add(key, cmp.Or(when(set[key] != "", "config set"), "default"), values[key])
		}
		t.writeTo(c.out)
	})
}
