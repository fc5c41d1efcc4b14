package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/venv/indextest"
)

func TestAKilledExportLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	w.ok("run", "--name", "done", "--with", "plain", "--", "true")
	dest := w.write(w.outside("out/job.tar"), "earlier")
	downloading, resume := w.index.Stall()
	defer resume()
	export := w.command("export", "done", "--to", dest)
	require.NoError(t, export.Start())
	w.eventually("a wheel is being fetched", isClosed(downloading))
	require.NoError(t, export.Process.Kill())
	require.Error(t, export.Wait())
	assert.Equal(t, map[string]string{"job.tar": "earlier"}, contentsUnder(t, w.outside("out")))
}
