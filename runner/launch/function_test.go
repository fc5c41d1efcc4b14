package launch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"handcar/spec"
)

// sdkScript has the outline of what the Kubeflow SDK generates for a function with packages.
func sdkScript(folder string) string {
	return "\nPACKAGES=(one two)\nLOG_FILE=\"" + folder + "pip_install.log\"\n" +
		"echo \"${PACKAGES[@]}\" | tee \"$LOG_FILE\" >> \"$HANDCAR_METRICS\"\n\n" +
		"\nread -r -d '' SCRIPT << EOM\n\ndef train(): ...\nEOM\n" +
		"printf \"%s\" \"$SCRIPT\" > \"" + folder + "train.py\"\npython \"" + folder + "train.py\""
}

func TestAnSDKFunctionOnSeveralNodesInstallsOnceAndLeavesTheProjectAlone(t *testing.T) {
	for _, folder := range []string{"", "/home/mpiuser/"} {
		site := newSite(t)
		processes := plan(t, newJob(spec.PolicyJAX, 4, 0, "bash", "-c", sdkScript(folder)), site)
		var nodes errgroup.Group
		for _, p := range processes {
			nodes.Go(func() error {
				output, err := commandOf(p).CombinedOutput()
				assert.Equal(t, "def train(): ...", string(output))
				return err
			})
		}
		require.NoError(t, nodes.Wait())

		installs, err := os.ReadFile(site.Metrics)
		require.NoError(t, err)
		assert.Equal(t, "one two\n", string(installs))
		script, err := os.ReadFile(filepath.Join(site.Dir, "train.py"))
		require.NoError(t, err)
		assert.Equal(t, "frozen", string(script))
		assert.NoFileExists(t, filepath.Join(site.Dir, "pip_install.log"))
		assertEnv(t, processes[0], variables{"PYTHONPATH": site.Dir})
	}
}
