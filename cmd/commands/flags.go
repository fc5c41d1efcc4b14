package commands

import (
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"handcar/spec"
	"handcar/store"
)

// Each function here declares a flag, and stores its value in a field of a command's options.

func textFlag(to *string, name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage, Destination: to}
}

func switchFlag(to *bool, name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true, Destination: to}
}

func listFlag(to *[]string, name, usage string, aliases ...string) cli.Flag {
	return parsedListFlag(name, usage, func(value string) error {
		*to = append(*to, value)
		return nil
	}, aliases...)
}

// parsedFlag hands its value to parse, which checks and stores it.
func parsedFlag(name, usage string, parse func(string) error, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage, Action: func(_ *cli.Context, value string) error { return parse(value) }}
}

// parsedListFlag may be repeated, and hands each value to parse.
func parsedListFlag(name, usage string, parse func(string) error, aliases ...string) cli.Flag {
	return repeatable{&cli.StringSliceFlag{
		Name: name, Aliases: aliases, Usage: usage, KeepSpace: true,
		Action: func(_ *cli.Context, values []string) error {
			for _, value := range values {
				if err := parse(value); err != nil {
					return err
				}
			}
			return nil
		},
	}}
}

// repeatable is a flag that may be given several times.
type repeatable struct{ *cli.StringSliceFlag }

// String is its line of help, which urfave/cli would make twice as wide.
func (f repeatable) String() string {
	return textFlag(nil, f.Name, f.Usage+" (repeatable)", f.Aliases...).String()
}

// durationFlag leaves *to nil unless the flag is given.
func durationFlag(to **time.Duration, name, usage string) cli.Flag {
	return parsedFlag(name, usage, func(text string) (err error) {
		*to, err = parseDuration(name, text)
		return err
	})
}

func parseDuration(flag, text string) (*time.Duration, error) {
	value, err := spec.ParseDuration(text)
	if err != nil {
		return nil, spec.Invalid("--%s: %v", flag, err)
	}
	return &value, nil
}

// statusFlag may be repeated, or hold several names with commas. It takes the names in extra besides a job's statuses.
func statusFlag(to *[]store.Status, name, usage string, extra ...store.Status) cli.Flag {
	return parsedListFlag(name, usage, func(value string) error {
		for name := range strings.SplitSeq(value, ",") {
			status, err := store.ParseStatus(name, extra...)
			if err != nil {
				return err
			}
			*to = append(*to, status)
		}
		return nil
	})
}

func labelFilterFlag(to *map[string]string) cli.Flag {
	return parsedListFlag("label", "only jobs labelled `KEY=VALUE`", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if earlier, given := (*to)[key]; !ok || given && earlier != value {
			return spec.Invalid("-l %q: write KEY=VALUE, with each key once", pair)
		}
		if *to == nil {
			*to = map[string]string{}
		}
		(*to)[key] = value
		return nil
	}, "l")
}

// format is what -o asked for. It is empty without that flag, which means a table.
type format string

const (
	formatJSON     format = "json"
	formatYAML     format = "yaml"
	formatCSV      format = "csv"
	formatMarkdown format = "markdown"
	formatName     format = "name"
)

// outputFlag offers a table, JSON, and the formats named.
func outputFlag(to *format, more ...format) cli.Flag {
	formats := []string{"table", string(formatJSON)}
	for _, name := range more {
		formats = append(formats, string(name))
	}
	return parsedFlag("output", "print as `FORMAT`: "+strings.Join(formats, ", "), func(name string) error {
		if !slices.Contains(formats, name) {
			return spec.Invalid("-o %q is not a format of this command; use one of %s", name, strings.Join(formats, ", "))
		}
		*to = format(name)
		return nil
	}, "o")
}

// without leaves the named flags out.
func without(flags []cli.Flag, names ...string) []cli.Flag {
	return slices.DeleteFunc(flags, func(flag cli.Flag) bool { return slices.Contains(names, flag.Names()[0]) })
}

// operands stores a command's arguments, of which there must be exactly one for each field.
func operands(fields ...*string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		if c.NArg() > len(fields) {
			return spec.Invalid("%q is one argument too many; write %s", c.Args().Get(len(fields)), usageOf(c.Command))
		}
		return operandsThen(new([]string), fields...)(c)
	}
}

// operandsThen stores one argument in each field, and any that follow in rest.
func operandsThen(rest *[]string, fields ...*string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		if c.NArg() < len(fields) {
			return spec.Invalid("an argument is missing; write %s", usageOf(c.Command))
		}
		for i, field := range fields {
			*field = c.Args().Get(i)
		}
		*rest = c.Args().Slice()[len(fields):]
		return nil
	}
}

// someOperands stores a command's arguments, of which there must be at least one.
func someOperands(all *[]string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		*all = c.Args().Slice()
		return operandsThen(new([]string), new(string))(c)
	}
}

func usageOf(command *cli.Command) string {
	return strings.TrimSpace(command.HelpName + " " + command.ArgsUsage)
}
