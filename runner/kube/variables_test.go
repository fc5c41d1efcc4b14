package kube

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec"
	"handcar/spec/secret"
)

func launchedUnder(policy spec.Policy, command ...string) []string {
	var b builder
	b.Job.Runtime.Policy, b.Job.Command = policy, command
	return b.launched()
}

func TestEveryWorkerStartsThroughTorchrunAndNoLauncherDoes(t *testing.T) {
	for command, want := range map[string]string{
		"train.py":                             "torchrun -- train.py",
		"python3 train.py -u":                  "torchrun -- train.py -u",
		"python -m pkg.train":                  "torchrun --module -- pkg.train",
		"python -W ignore train.py":            "torchrun --no-python -- python -W ignore train.py",
		"python -O -m pkg.train":               "torchrun --no-python -- python -O -m pkg.train",
		"python -m torch.distributed.run a.py": "python -m torch.distributed.run a.py",
		"python":                               "python",
		"bash run.sh":                          "bash run.sh",
	} {
		assert.Equal(t, want, strings.Join(launchedUnder(spec.PolicyTorch, strings.Fields(command)...), " "))
	}
}

func TestAGeneratedScriptLeavesTheSharedCodeAlone(t *testing.T) {
	code := t.TempDir()
	own := filepath.Join(code, "train.py")
	require.NoError(t, os.WriteFile(own, []byte("WORD = 'intact'"), 0o600))
	_, command := spec.Expand(nil, launchedUnder(spec.PolicyNone, "bash", "-c",
		"read -r -d '' SCRIPT << EOM\nimport neighbour\nprint(neighbour.WORD)\nEOM\nprintf \"%s\" \"$SCRIPT\" > \"train.py\"\npython3 \"train.py\""))
	require.NoError(t, os.Symlink(own, filepath.Join(code, "neighbour.py")))

	node := exec.CommandContext(t.Context(), command[0], command[1:]...)
	node.Dir, node.Env = code, append(os.Environ(), "TMPDIR="+t.TempDir())
	out, err := node.CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Equal(t, "intact\n", string(out))
}

func TestAnotherUsersJobIsShownWithoutItsCredentials(t *testing.T) {
	job := twoNodeJob()
	job.Spec.Trainer.Args = []string{"train.py", "--hf-token", "theirs"}
	assert.Equal(t, []string{"train.py", "--hf-token", secret.Withheld}, recordOf(job, nil).Command)
}
