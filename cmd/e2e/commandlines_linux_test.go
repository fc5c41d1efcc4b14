package e2e

import (
	"os"
	"path/filepath"
	"strings"
)

// everyCommandLine is what any user of the machine can see of its processes.
func everyCommandLine(*sandbox) string {
	var all strings.Builder
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		words, _ := os.ReadFile(path) // the process may have ended
		all.Write(words)
	}
	return all.String()
}
