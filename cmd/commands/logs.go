package commands

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"handcar/runner"
	"handcar/spec"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "print what a step of a job wrote", ArgsUsage: "NAME",
		Flags: []cli.Flag{
			namespaceFlag(), outputFlag(),
			switchFlag("follow", "go on until the job ends", "f"),
			textFlag("step", "the log of `STEP` (default: node-0, or the step that failed)"),
			&cli.IntFlag{Name: "tail", Usage: "only the last `N` lines", DefaultText: "all"},
		},
		Action: action(1, 1, (*call).logs),
	}
}

func (c *call) logs() error {
	options := runner.LogOptions{Step: c.cli.String("step"), Tail: runner.AllLines, Follow: c.cli.Bool("follow")}
	if c.cli.IsSet("tail") {
		options.Tail = c.cli.Int("tail")
	}
	if options.Tail < runner.AllLines {
		return spec.Invalid("--tail %d is not a number of lines; give 0 or more", options.Tail)
	}
	id := c.id(c.cli.Args().First())
	if !c.wantsJSON() {
		return c.place.Logs(c.cli.Context, id, options, os.Stdout)
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(c.place.Logs(c.cli.Context, id, options, writer)) }()
	return c.printLinesJSON(bufio.NewReader(reader))
}

// printLinesJSON prints an array of the lines as they come, each with its own ending.
func (c *call) printLinesJSON(lines *bufio.Reader) error {
	encoder := c.jsonEncoder()
	for separator := "["; ; separator = "," {
		line, err := lines.ReadString('\n')
		if line == "" && errors.Is(err, io.EOF) {
			c.printf("%s]\n", when(separator == "[", separator))
			return nil
		}
		if line == "" {
			return err
		}
		c.printf("%s", separator)
		if err = encoder.Encode(line); lines.Buffered() == 0 {
			err = cmp.Or(err, c.out.Flush())
		}
		if err != nil {
			return err
		}
	}
}
