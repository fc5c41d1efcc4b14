package commands

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
)

// removalOptions belong to each command that removes results.
type removalOptions struct {
	dryRun, yes bool
}

func (o *removalOptions) flags() []cli.Flag {
	return []cli.Flag{
		switchFlag(&o.dryRun, "dry-run", "show what would go, and remove nothing"),
		switchFlag(&o.yes, "yes", "do not ask first", "y"),
	}
}

// mayAsk reports whether someone is there to answer. A job has a terminal too, but nobody watches it.
func (o *removalOptions) mayAsk(ios *streams) bool {
	return !o.yes && isTerminal(ios.stdin) && isTerminal(ios.stderr) && os.Getenv("HANDCAR_JOB") == ""
}

// isOneName reports whether the user has said exactly which job is meant.
func (s selection) isOneName() bool { return len(s.names) == 1 }

// confirm describes the first few of count things, asks, and fails unless the answer is yes.
func (s *streams) confirm(count int, describe func(int) string, question string) error {
	const mostShown = 10
	for i := range min(count, mostShown) {
		fmt.Fprintf(s.stderr, "  %s\n", describe(i))
	}
	if count > mostShown {
		fmt.Fprintf(s.stderr, "  and %d more; --dry-run lists them all\n", count-mostShown)
	}
	fmt.Fprintf(s.stderr, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(s.stdin).ReadString('\n') // the end of input is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was removed")
	}
	return nil
}
