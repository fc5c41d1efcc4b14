package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu/gputest"
	"handcar/store"
	"handcar/venv/indextest"
)

// awaitPrepared returns the job once it is back in the queue.
func (s *sandbox) awaitPrepared(name string) (job store.Job) {
	s.t.Helper()
	s.eventually(name+" is prepared", func() bool {
		job = s.get(name)
		require.False(s.t, job.Status.Finished(), job.Message)
		return job.Status == store.Queued && !job.Unprepared
	})
	return job
}

func TestAWaitingJobIsPreparedAndPinnedBeforeItsTurn(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hub, index := s.serveHub(), s.serveIndex()
	release := s.startHeld("first", "--cpus", "4")
	const show = `cat $HANDCAR_MODEL/model.safetensors; python -c 'import alpha; print(alpha.__version__)'; nice`
	s.submitShell("queued", show, "--with", "alpha", "--model", "hf://org/model", "--deadline", "1h")
	s.submitShell("follower", show, "--with", "alpha", "--with", "beta", "--model", "hf://org/model", "--after", "first")
	for _, name := range []string{"queued", "follower"} {
		job := s.awaitPrepared(name)
		assert.Equal(t, []any{0, store.Time(0), store.Time(0)}, []any{job.Attempt, job.StartedAt, job.DeadlineAt})
	}
	assert.Equal(t, store.ReasonWaitingForJob, s.get("follower").Reason)

	hub.Commit("org/model", "main", map[string]string{"model.safetensors": "later"})
	index.Add(indextest.Package{Name: "alpha", Version: "2.0"})
	hub.Reset()
	asked := index.Requests()
	release()
	s.ok("wait", "queued", "follower")
	for _, name := range []string{"queued", "follower"} {
		assert.Equal(t, "weights1.0\n"+s.finish(s.program("nice")).stdout, s.ok("logs", name))
		assert.Equal(t, 1, s.get(name).Attempt)
	}
	assert.Empty(t, hub.Requests())
	assert.Equal(t, asked, index.Requests())
}

func TestAJobThatCannotBePreparedFailsWhileOthersRun(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveHub()
	s.serveIndex()
	s.startHeld("first", "--cpus", "4")
	s.submitShell("model", "true", "--model", "hf://org/mispelt")
	s.submitShell("package", "true", "--with", "alpah")
	assert.Contains(t, s.await("model", store.Failed).Message, "org/mispelt")
	assert.Equal(t, "venv", s.await("package", store.Failed).FailedStep)
	assert.True(t, s.get("first").Status.Active())
}

func TestAJobHoldsNoGPUWhileItPrepares(t *testing.T) {
	t.Parallel()
	s := sandboxOn(t, gputest.New(t, 1))
	reached, resume := s.serveIndex().Stall()
	resume = sync.OnceFunc(resume)
	defer resume()
	s.submitShell("slow", showDevices, "--with", "alpha")
	s.submitShell("second", showDevices, "--with", "beta")
	s.submitShell("third", showDevices, "--with", "alpha", "--with", "beta")
	<-reached
	assert.Empty(t, s.get("slow").GPUs)
	assert.Equal(t, "[0] PCI_BUS_ID\n", s.ok(s.shellJob("ready", showDevices)...))
	s.ok("stop", "second")
	resume()
	s.ok("wait", "slow", "third")
	assert.Equal(t, "[0] PCI_BUS_ID\n", s.ok("logs", "slow"))
	assert.Equal(t, store.Stopped, s.get("second").Status)
}

func TestAJobWhosePreparationIsKilledKeepsItsPlace(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	reached, resume := s.serveIndex().Stall()
	release := s.startHeld("first", "--cpus", "4")
	s.submitShell("queued", "python -c 'import alpha'", "--with", "alpha")
	<-reached
	s.killSupervisor("queued")
	s.awaitPrepared("queued")
	resume()
	release()
	s.ok("wait", "queued")
}

func TestAProjectsOwnPackageIsBuiltAheadFromItsFrozenCode(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex()
	for name, text := range (indextest.Package{Name: "own", Version: "3.0", Requires: []string{"alpha"}}).Source() {
		s.write("lib/"+name, text)
	}
	s.write("requirements.txt", "./lib\n")
	release := s.startHeld("first", "--cpus", "4", "-r", s.write(s.outside("none.txt"), ""))
	s.submitShell("queued", "python -c 'import alpha, own; print(own.__version__)'")
	s.awaitPrepared("queued")
	release()
	s.ok("wait", "queued")
	assert.Equal(t, "3.0\n", s.ok("logs", "queued"))
	job := s.get("queued")
	assert.Equal(t, "cached", job.Step("venv").Message)
}

func TestThreadCountsMatchAJobsShareOfTheCores(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	const show = `echo "[$OMP_NUM_THREADS $PJRT_NPROC]"`
	assert.Equal(t, "[ ]\n", s.ok(s.shellJob("lone", show)...))
	assert.Equal(t, "[2 2]\n", s.ok(s.shellJob("stated", show, "--cpus", "1.5")...))
	assert.Equal(t, "[3 3]\n", s.ok("rerun", "stated", "--cpus", "3"))
	assert.Equal(t, "[7 ]\n", s.ok(s.shellJob("own", show, "--cpus", "2", "-e", "OMP_NUM_THREADS=7")...))
	assert.Zero(t, s.get("own").Threads)

	s.write("trial.py", "import os\nprint('loss=1')\nprint(os.environ.get('OMP_NUM_THREADS'))\n")
	for parallel, want := range map[string]string{"1": "None", "2": "2", "9": "1"} {
		s.ok("sweep", "--name", "by"+parallel, "--parallel", parallel, "--param", "x=1,2,3", "--minimize", "loss", "trial.py")
		for _, trial := range s.list("-l", "sweep=by"+parallel) {
			assert.Equal(t, want, strings.Fields(s.ok("logs", trial.Name))[1])
		}
	}
	assert.Equal(t, "loss=1\n2\n", s.ok("rerun", s.list("-l", "sweep=by2")[0].Name))
}
