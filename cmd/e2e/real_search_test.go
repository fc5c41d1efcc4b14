//go:build real

package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRealSweepsReachWandbConfigAndHydra(t *testing.T) {
	t.Parallel()
	s := newRealSandbox(t, "testdata/sweeps")
	s.setenv("WANDB_MODE", "offline")
	s.setenv("WANDB_ERROR_REPORTING", "false")
	assert.Contains(t, s.ok("sweep", "-f", "sweep.yaml", "--name", "wandb"), "Winner: wandb-1, with val/loss 0.50001")
	assert.Contains(t, s.ok("logs", "wandb-1"), `config: {'lr': 1e-05, 'epochs': 2, 'amp': True, 'id': '7', 'optimizer': {'betas': [0.9, 0.99]}}`)

	assert.Contains(t, s.ok("sweep", "--name", "hydra", "-p", "optim.lr=0.2,0.1", "--minimize", "loss", "with_hydra.py"), "Winner: hydra-2, with loss 0.1 ")
}

func TestRealSSHHostGoesOnWithASearchByItself(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, func(workstation *sandbox) { workstation.withSampler() })
	script := l.write("train.py", "import sys\nprint('loss =', sys.argv[1].split('=')[1])\n")
	l.ok("sweep", "-d", "--on", "workstation", "--name", "s", "--search", "bayes", "--trials", "3", "-p", "lr=0.1..0.9", "--minimize", "loss", "train.py")
	require.NoError(t, os.Remove(script))
	l.ok("wait", "--all", "--on", "workstation")
	assert.Len(t, l.workstation.list("--status", "Complete"), 3)
	assert.Contains(t, l.ok("sweep", "extend", "s", "--on", "workstation", "--trials", "2"), "5 complete")
}
