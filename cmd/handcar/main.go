// Handcar runs training jobs on one machine. The same program is the command line, each job's
// supervisor and each of its preparation steps.
package main

import (
	"os"

	"handcar/cmd/commands"
	"handcar/runner/local"
)

func main() {
	if code, internal := local.RunInternal(os.Args); internal {
		os.Exit(code)
	}
	os.Exit(commands.Main(os.Args))
}
