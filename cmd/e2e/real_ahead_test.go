//go:build real

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

func TestRealFrameworksTrainTheSameWhetherImportedAheadOrCold(t *testing.T) {
	t.Parallel()
	for script, flags := range map[string][]string{
		"with_torch.py":        {"--runtime", "torch-distributed", "--procs", "2"},
		"with_transformers.py": {"--with", "transformers"},
		"with_lightning.py":    nil,
		"with_jax.py":          nil,
		"with_sklearn.py":      {"--cpus", "1"},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			s := newRealSandbox(t, "testdata/ahead")
			// SciPy imports in the order of a set.
			args := append(flags, "-e", "PYTHONHASHSEED=1", "--base-env", frameworksEnv(t), script)
			cold := s.runAttached(args...)
			require.Equal(t, store.Complete, cold.job.Status, cold.log)
			require.NotEmpty(t, cold.state)
			_, declined := s.awaitStandby()
			require.Empty(t, declined)
			s.write(script, s.read(s.dir, script)+"# edited\n")
			ahead := s.runAttached(args...)
			assert.Equal(t, store.Start{Kind: store.ImportedAhead}, ahead.job.Start)
			s.assertSameRun(cold, ahead)
		})
	}
}
