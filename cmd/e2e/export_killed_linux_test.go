package e2e

import (
	"os"
	"testing"
)

func TestAKilledExportLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	newWorkbench(t).interruptExport(t, os.Kill)
}
