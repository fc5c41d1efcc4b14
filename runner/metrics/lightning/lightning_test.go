package lightning

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/runner/metrics/source"
	st "handcar/runner/metrics/source/sourcetest"
)

const (
	name   = "version_0/metrics.csv"
	narrow = "loss,step\r\n0.5,0\r\nnan,1\r\n"
	wide   = "\"a,b\",loss,step\r\n,0.5,0\r\n,nan,1\r\n1,,1\r\n,0.25,2.0\r\n"
)

func TestEachRowIsReadOnceThoughNewColumnsRewriteTheFile(t *testing.T) {
	for cut := range len(wide) {
		found := st.Read(t, Metrics, filepath.Join(t.TempDir(), name), []byte(narrow), []byte(wide[:cut]), []byte(wide))
		assert.Equal(t, map[string]string{"loss": "0:0.5 1:NaN 2:0.25", "a,b": "1:1"}, found.Scalars, cut)
		assert.Len(t, found.Runs, 1, cut)
		assert.Empty(t, found.Errors, cut)
	}
}

func TestATableThatTakesTheFilesPlaceIsAnotherRun(t *testing.T) {
	for next, want := range map[string]string{"loss,step\n7,0\n": "0:0.5 1:NaN 0:7", "loss,step\n0.5,0\n7,1\n8,2\n": "0:0.5 1:NaN 0:0.5 1:7 2:8"} {
		found := st.Read(t, Metrics, filepath.Join(t.TempDir(), name), []byte(narrow), []byte(next))
		assert.Equal(t, want, found.Scalars["loss"])
		assert.Len(t, found.Runs, 2)
	}
}

func TestABadRowOrACutNumberIsLeftOut(t *testing.T) {
	found := st.Read(t, Metrics, filepath.Join(t.TempDir(), name), []byte("step,loss\n1,0.5\n2\nx,9\n3,0.25\n"), []byte("step,loss\n1,0.5\n2\nx,9\n3,0.25\n4,0.1"))
	assert.Equal(t, "1:0.5 3:0.25", found.Scalars["loss"])
	assert.Equal(t, []error{source.ErrDamaged, source.ErrCut}, found.Errors)
}

func TestOnlyLightningsOwnTableIsRead(t *testing.T) {
	dir := t.TempDir()
	assert.False(t, Metrics.Matches(dir+"/metrics.csv"))
	st.Write(t, dir+"/hparams.yaml", nil)
	assert.True(t, Metrics.Matches(dir+"/metrics.csv"))
}

const settings = "lr: 1.0e-05\nopt:\n  name: adam\n  betas: !!python/tuple\n  - 0.9\n  - 0.99\nnet: &a [*a]\n"

func TestHyperparametersAreTakenAsWritten(t *testing.T) {
	found := st.Read(t, Hyperparameters, filepath.Join(t.TempDir(), "hparams.yaml"), []byte("lr: ["), []byte(settings))
	assert.Equal(t, map[string]string{"lr": "1.0e-05", "opt.name": "adam", "opt.betas": "[0.9, 0.99]"}, found.Hyperparameters)
	assert.Empty(t, found.Errors)
}

func FuzzMetrics(f *testing.F) { st.Fuzz(f, Metrics, name, []byte(wide)) }

func FuzzHyperparameters(f *testing.F) { st.Fuzz(f, Hyperparameters, "hparams.yaml", []byte(settings)) }
