package commands

import "github.com/urfave/cli/v2"

// keepingCommands compare, move and look after what jobs have left.
func keepingCommands() []*cli.Command { return nil }
