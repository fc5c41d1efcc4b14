//go:build real

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/venv/indextest"
)

// newRealSandbox reaches PyPI and the Hub as the developer's shell does, and its project is a copy
// of a folder of the repository.
func newRealSandbox(t *testing.T, project string) *sandbox {
	t.Helper()
	s := newSandbox(t)
	s.limit = 10 * patience
	for _, name := range strings.Fields(`PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL HF_ENDPOINT HF_HUB_DOWNLOAD_TIMEOUT
		HTTPS_PROXY https_proxy NO_PROXY no_proxy`) {
		if value, set := os.LookupEnv(name); set {
			s.setenv(name, value)
		}
	}
	s.prependPath(indextest.UVDir(t))
	require.NoError(t, os.CopyFS(s.dir, os.DirFS(filepath.Join(repository, project))))
	return s
}

// frameworksEnv is the conda environment that holds PyTorch, JAX, XGBoost and MPI.
func frameworksEnv(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(os.Getenv("HANDCAR_TOOLS"), "real-frameworks")
	require.DirExists(t, dir, "`make test-real` installs it and sets HANDCAR_TOOLS")
	return dir
}
