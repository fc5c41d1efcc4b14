package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
)

func rewriteOn(t require.TestingT, hostHasIt bool, job spec.Job, text string) string {
	paths := newClusterPaths(job, "/W")
	paths.hostHas = func(string) bool { return hostHasIt }
	text, err := paths.rewrite(text)
	require.NoError(t, err)
	return text
}

func TestOnlyAWholeFirstComponentIsReplaced(t *testing.T) {
	for _, text := range []string{
		"/W", "--out=/W/output", "/W:/W/lib", `cd "/W" && ls >/W/log`, "${OUT:-/W/output}", "file:///W/model",
		`open(f"/W/{name}")`, `python -c "open(\"/W/a\")"`, "['/W','/W/b']",
	} {
		assert.Equal(t, text, rewriteOn(t, false, spec.Job{}, strings.ReplaceAll(text, "/W", "/workspace")))
	}
	for _, text := range []string{
		"/workspaces/a", "/workspace.bak", "/workspace-2", "/data/workspace", "./workspace", "~/workspace", "$HOME/workspace",
		"${HOME}/workspace", `"$HOME"/workspace`, "$(pwd)/workspace", "s3://workspace/a", "http://host:80/workspace",
		"/données/workspace", "/workspaces /home/mpiuser/a /etc/mpi/hostfile",
	} {
		assert.Equal(t, text, rewriteOn(t, false, spec.Job{}, text))
	}
}

func TestARealWorkspaceKeepsAllButTheJobsOwnFolders(t *testing.T) {
	assert.Equal(t, "/W/output/a /W/model /workspace/dataset /workspace/outputs /workspace",
		rewriteOn(t, true, spec.Job{Model: &spec.Initializer{}}, "/workspace/output/a /workspace/model /workspace/dataset /workspace/outputs /workspace"))
}

func TestAnMPIJobsHomeIsInItsWorkspace(t *testing.T) {
	assert.Equal(t, "cat > /W/.mpi/a.py", rewriteOn(t, false, newJob(spec.PolicyMPI, 1, 0), "cat > /home/mpiuser/a.py"))
}

func TestRewritingTreatsEachPathOfAListByItsFirstComponent(t *testing.T) {
	component := rapid.SampledFrom([]string{"workspace", "workspaces", "output", "my.workspace", "é"})
	rapid.Check(t, func(t *rapid.T) {
		var text, want string
		for _, parts := range rapid.SliceOf(rapid.SliceOfN(component, 1, 3)).Draw(t, "paths") {
			quote := rapid.SampledFrom([]string{"", `"`, "'"}).Draw(t, "quote")
			separator := rapid.SampledFrom([]string{" ", ":", ",", "\n", ";"}).Draw(t, "separator")
			text += quote + "/" + strings.Join(parts, "/") + quote + separator
			if parts[0] == "workspace" {
				parts[0] = "W"
			}
			want += quote + "/" + strings.Join(parts, "/") + quote + separator
		}
		assert.Equal(t, want, rewriteOn(t, false, spec.Job{}, text))
	})
}

func TestTheReplacementSurvivesAShellWhateverTheWorkspaceIsCalled(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		workspace := filepath.Join(root, "w"+rapid.StringOfN(rapid.RuneFrom([]rune("ab $'\"`\\*;:,\né(")), 0, 6, -1).Draw(t, "name")+"w")
		require.NoError(t, os.MkdirAll(filepath.Join(workspace, "output"), 0o700))
		defer os.RemoveAll(workspace)

		path, err := RewriteWorkspace(spec.Job{}, workspace, "/workspace/output")
		require.NoError(t, err)
		require.NoError(t, exec.Command("sh", "-c", "echo >"+path+"/result").Run())
		Cleanup(workspace)
		assert.FileExists(t, filepath.Join(workspace, "output", "result"))
		assert.NoFileExists(t, aliasOf(workspace))
	})
}
