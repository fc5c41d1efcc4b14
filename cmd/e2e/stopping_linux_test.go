package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestStopSparesDataLoaderWorkersUntilTheirTrainerHasSaved(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	// The worker answers only if it is alive once the supervisor's SIGCONT, which follows its SIGTERMs, has come.
	s.write("train.py", `
import multiprocessing, os, signal, time
trainer, worker = multiprocessing.Pipe()
if os.fork() == 0:
    with open("/proc/self/comm", "w") as name:
        name.write("pt_data_worker")
    worker.send("ready")
    worker.send(worker.recv())
    time.sleep(600)
worker.close()
trainer.recv()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGCONT})
with open(os.environ["OUTSIDE"] + "/pid", "w") as file:
    file.write(str(os.getpid()))
signal.sigwait({signal.SIGCONT})
trainer.send("saved")
print(trainer.recv())`)
	s.submitShell("job", `exec python train.py`)
	s.awaitPID("pid")
	s.ok("stop", "job", "--grace", "10m")

	s.assertState("job", store.Stopped, "Stopped")
	assert.Equal(t, "saved\n", s.ok("logs", "job"))
	assert.NotContains(t, s.reasonsOf("job"), "Killed")
}
