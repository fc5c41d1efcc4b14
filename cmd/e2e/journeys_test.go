package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestJourneys runs each script in testdata/journeys as one user, with a new home. The script's files are the project.
func TestJourneys(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(repository, "testdata", "journeys"),
		Setup: func(env *testscript.Env) error {
			s := newSandbox(t)
			for _, entry := range s.env {
				name, value, _ := strings.Cut(entry, "=")
				env.Setenv(name, value)
			}
			env.Setenv("OUTSIDE", s.root)
			env.Setenv("TMPDIR", t.TempDir()) // testscript's own lies in the project
			return nil
		},
	})
}
