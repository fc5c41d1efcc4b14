//go:build real

package e2e

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
	"handcar/store"
	"handcar/venv/indextest"
)

func TestRealSSHBackend(t *testing.T) {
	t.Parallel()
	runBackendSuite(t, func(t *testing.T) backendUser { return newLaptop(t).backendUser })
}

func TestRealSSHJobGoesThereAndComesHome(t *testing.T) {
	t.Parallel()
	index, hub, token := indextest.Start(t), hubtest.Start(), "hf_"+rand.Text()
	defer hub.Close()
	index.Add(indextest.Package{Name: "rate", Version: "1.0", Files: map[string]string{"rate.py": "VALUE = 3"}})
	hub.Commit("org/base", "main", map[string]string{"config.json": "base"})
	hub.MakePrivate("org/base", token)
	l := newLaptop(t, func(workstation *sandbox) {
		workstation.prependPath(indextest.UVDir(t))
		workstation.setenv("UV_DEFAULT_INDEX", index.URL)
		workstation.setenv("WHERE", "workstation")
	})
	l.setenv("HF_TOKEN", token)
	l.setenv("HF_ENDPOINT", hub.URL)
	l.setenv("WHERE", "laptop")
	l.setenv("UNRELATED_API_KEY", "sk-"+rand.Text())
	l.write(l.outside("data/points.txt"), "7")
	l.write("requirements.txt", "rate\n")
	l.write("train.py", `
import os, rate
env = os.environ
points, base = open(env["HANDCAR_DATASET"] + "/points.txt").read(), open(env["HANDCAR_MODEL"] + "/config.json").read()
open(env["HANDCAR_OUTPUT"] + "/model.txt", "w").write(f"{base} {int(points) * rate.VALUE}")
open(env["HANDCAR_METRICS"], "a").write('{"loss": 0.5}\n')
print(env["WHERE"], "HF_TOKEN" in env, "UNRELATED_API_KEY" in env)
`)
	run := l.do(0, "run", "--name", "fit", "--dataset", "../data", "--model", "hf://org/base", "train.py")
	assert.Equal(t, "workstation False False\n", strings.ReplaceAll(run.stdout, "\r", ""))
	assert.EqualValues(t, 1, l.server.Connections.Load())
	assert.Empty(t, l.list("-A"), "jobs on the laptop")
	assert.Equal(t, store.Complete, l.workstation.get("fit").Status)
	assert.NotContains(t, l.do(0, "get", "fit", "-o", "json").stdout, token)
	assert.NotContains(t, l.workstation.read(l.workstation.home, "jobs/default/fit/private/order.json"), l.getenv("UNRELATED_API_KEY"))

	assert.Contains(t, l.do(0, "metrics", "fit", "-o", "csv").stdout, "loss,1,0.5")
	assert.Contains(t, l.do(0, "outputs", "fit").stdout, "model.txt")
	l.do(0, "cp", "fit:model.txt", l.outside("model.txt"))
	assert.Equal(t, "base 21", l.read(l.outside("model.txt")))
	l.do(0, "rerun", "fit", "--name", "again", "-e", "WHERE=changed")
	assert.Contains(t, l.do(0, "diff", "fit", "again").stdout, "changed")
	assert.Contains(t, l.do(0, "run", "--from", "fit", "--", "cat", "model.txt").stdout, "base 21")

	l.write("train.py", "import os\nprint('edited', os.listdir(os.environ['HANDCAR_MODEL']))\n")
	assert.Contains(t, l.do(0, "rerun", "fit", "--current").stdout, "edited ['config.json']")

	l.do(0, "pull", "fit")
	l.ok("rerun", "fit", "--offline", "--name", "home")
	assert.Equal(t, "base 21", l.read(l.get("home").OutputDir, "model.txt"))
	assert.Contains(t, l.ok("outputs", "fit"), "model.txt")
	l.do(2, "pull", "fit")

	// A job of the laptop's own goes there with its very packages and files, and so do its outputs.
	index.Add(indextest.Package{Name: "rate", Version: "2.0", Files: map[string]string{"rate.py": "VALUE = 0"}})
	l.write(l.outside("data/points.txt"), "0")
	l.do(0, "rerun", "home", "--name", "back")
	assert.Equal(t, "base 21", l.read(l.workstation.get("back").OutputDir, "model.txt"))
	assert.Contains(t, l.do(0, "run", "--from", "home", "--", "cat", "model.txt").stdout, "base 21")
}

func TestRealSSHSweepAndControlFollowTheProjectsDefault(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	defer os.Remove(l.write("pyproject.toml", "[tool.handcar]\non = 'workstation'\n")) // the sandbox then clears up its own jobs
	l.write("train.py", "import sys\nprint('loss =', sys.argv[1].split('=')[1])\n")
	l.ok("sweep", "--name", "s", "--param", "lr=0.3,0.1,0.2", "--minimize", "loss", "train.py")
	assert.Contains(t, l.ok("sweep", "rank", "s"), "Winner: s-2")
	assert.Len(t, l.workstation.list(), 3)
	assert.Empty(t, l.list("--on", "local"))
	l.ok("run", "--name", "no-trial", "-l", "sweep=s", "--", "true")
	assert.Equal(t, "s-3 deleted\ns-2 deleted\ns-1 deleted\n", l.ok("sweep", "delete", "s"))
	assert.Len(t, l.workstation.list(), 1)

	release := l.startHeld("held")
	l.await("held", store.Running)
	assert.Equal(t, "held is Suspended\n", l.ok("suspend", "held"))
	l.ok("label", "held", "keep=yes")
	release()
	l.ok("resume", "held")
	assert.Equal(t, 2, l.await("held", store.Complete).Attempt)

	piped := l.command("run", "--", "wc", "-c")
	piped.Stdin = strings.NewReader(strings.Repeat("x", 3_000_000))
	assert.Equal(t, "3000000", strings.TrimSpace(l.finish(piped).stdout))
}

func TestRealSSHSendsOnlyWhatTheHostLacksAndResumes(t *testing.T) {
	t.Parallel()
	const size = 60 << 20
	l, weights := newLaptop(t), make([]byte, size)
	_, _ = rand.Read(weights)
	l.write("weights.bin", string(weights))
	for i := range 1000 {
		l.write(fmt.Sprintf("src/m%d.py", i), "# "+strings.Repeat(rand.Text(), 100))
	}
	l.write("train.py", "import os\nprint(os.path.getsize('weights.bin'))\n")
	l.server.CutAfter.Store(size * 3 / 4)
	first := l.do(0, "run", "train.py")
	assert.Contains(t, first.stdout, fmt.Sprint(size))
	assert.Contains(t, first.stderr, "lost the connection")
	assert.Less(t, l.server.Received.Swap(0), int64(size*5/4))

	l.write("train.py", "import os\nprint(len(os.listdir('src')), os.path.getmtime('src/m7.py'), open('src/m500.py').read())\n")
	require.NoError(t, os.Chtimes(l.write("src/m7.py", "# touched"), time.Time{}, time.Unix(1e9, 0)))
	require.NoError(t, os.Remove(l.write("src/m8.py", "")))
	l.write("src/m500.py", "# edited")
	l.do(0, "run", "-d", "--name", "edited", "train.py")
	assert.Less(t, l.server.Received.Load(), int64(20<<10))
	assert.Contains(t, l.do(0, "logs", "-f", "edited").stdout, "999 1000000000.0 # edited")
}

func TestRealSSHAttachedJobOutlastsItsConnection(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.write("train.py", "import os, sys, time\nfor i in range(2000):\n  print(i, flush=True)\n  while i == 999 and not os.path.exists(sys.argv[1]): time.sleep(0.02)\n")
	run := l.command("run", onWorkstation, "--name", "long", "train.py", l.outside("gate"))
	out, err := os.Create(l.outside("out"))
	require.NoError(t, err)
	run.Stdout = out
	require.NoError(t, run.Start())
	l.eventually("half is shown", func() bool { return strings.Contains(l.read(out.Name()), "999") })
	l.server.Cut()
	l.write(l.outside("gate"), "go")
	require.NoError(t, run.Wait())
	assert.Equal(t, l.workstation.ok("logs", "long"), l.read(out.Name()))
}

// The full run, of 200 submits, is `make chaos`.
func TestRealSSHCutsLoseAndDoubleNoSubmit(t *testing.T) {
	t.Parallel()
	submits, random := 20, mathrand.New(mathrand.NewPCG(1, 2))
	if asked, err := strconv.Atoi(os.Getenv("HANDCAR_CHAOS_SUBMITS")); err == nil {
		submits = asked
	}
	l := newLaptop(t)
	l.write("train.py", "")
	l.do(0, "run", "-d", "-l", "n=0", "train.py")
	span, accepted, cuts := l.server.Received.Load(), map[string]bool{"0": true}, 0
	for n := 1; n <= submits; n++ {
		l.write("train.py", fmt.Sprintf("print(%d)", n))
		l.server.CutAfter.Store(1 + random.Int64N(2*span))
		submit := l.finish(l.command("run", onWorkstation, "-d", "-l", fmt.Sprint("n=", n), "train.py"))
		// Only a cut in the first handshake ends the command, and then nothing has been sent.
		require.Contains(t, []int{0, 255}, submit.code, submit.stderr)
		if submit.code == 0 {
			accepted[fmt.Sprint(n)] = true
		}
		if strings.Contains(submit.stderr, "lost the connection") {
			cuts++
		}
	}
	l.server.CutAfter.Store(0)
	l.workstation.ok("wait", "--all")
	for _, job := range l.workstation.list() {
		n := job.Labels["n"]
		assert.True(t, accepted[n], "job %s is doubled, or was said not to be submitted", n)
		assert.Equal(t, strings.TrimPrefix(n, "0"), strings.TrimSpace(l.workstation.ok("logs", job.Name)))
		delete(accepted, n)
	}
	assert.Empty(t, accepted, "lost jobs")
	assert.Greater(t, cuts, submits/10)
}

func TestRealSSHCopiesItselfToAHostWithoutHandcar(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, func(workstation *sandbox) { workstation.setenv("PATH", pythonDir+":/usr/bin:/bin") })
	first := l.do(0, "run", "--", "echo", "there")
	assert.Contains(t, first.stderr, "copying this one")
	assert.Contains(t, first.stdout, "there")
	assert.NotContains(t, l.do(0, "list").stderr, "copying")
	copies, err := filepath.Glob(filepath.Join(l.workstation.getenv("HOME"), ".local/lib/handcar/*"))
	require.NoError(t, err)
	assert.Len(t, copies, 1)
}

func TestRealSSHSaysWhyItCannotWork(t *testing.T) {
	t.Parallel()
	standIn := func(name, script string) func(*sandbox) {
		return func(workstation *sandbox) {
			path := workstation.write(workstation.outside("bin/"+name), "#!/bin/sh\n"+script)
			require.NoError(t, os.Chmod(path, 0o755))
			workstation.setenv("PATH", filepath.Dir(path)+":/usr/bin:/bin")
		}
	}
	assert.Contains(t, newLaptop(t, standIn("uname", "echo Plan9 mips")).do(1, "list").stderr, "is plan9/mips")
	assert.Contains(t, newLaptop(t, standIn("handcar", "echo no such command >&2; exit 2")).do(1, "list").stderr, "older release")
	assert.Contains(t, newLaptop(t, standIn("handcar", "printf 'Welcome! '; echo handcar-serving 0000 9.9")).do(1, "list").stderr, "has Handcar 9.9")

	l := newLaptop(t)
	l.write("train.py", "")
	assert.Contains(t, l.do(2, "run", "--share", "train.py", "--", "true").stderr, "cannot travel")
	assert.Contains(t, l.do(2, "run", "--gpus", "1", "train.py").stderr, "0 can be used")
	l.exits(2, "list", "--on=-oProxyCommand=false")
	assert.Empty(t, l.workstation.list())

	l.write(l.outside("ssh/user.pub"), "")
	assert.Contains(t, l.do(255, "run", "train.py").stderr, "Permission denied")
	l.server.Close()
	assert.Contains(t, l.do(255, "wait", "job").stderr, "Connection refused")
}

func TestRealSSHServesTheSDKAndThePage(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.setenv("PYTHONPATH", filepath.Join(repository, "python"))
	l.write("submit.py", `
from handcar import CustomTrainer, TrainerClient

def train():
    print("trained")

client = TrainerClient(on="workstation")
name = client.train(runtime="python", trainer=CustomTrainer(train))
print(client.wait_for_job_status(name).status, *client.get_job_logs(name), len(client.list_jobs()), len(TrainerClient().list_jobs()))
`)
	sdk := l.finish(l.program(filepath.Join(os.Getenv("HANDCAR_TOOLS"), "python-tests/bin/python"), "submit.py"))
	require.Equal(t, "Complete trained 1 0\n", sdk.stdout, sdk.stderr)

	page := l.command("ui", onWorkstation)
	printed, err := page.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, page.Start())
	defer func() { _, _ = page.Process.Signal(os.Interrupt), page.Wait() }()
	link, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	origin, token, _ := strings.Cut(strings.TrimSpace(link), "/#token=")
	request, err := http.NewRequest(http.MethodGet, origin+"/api/jobs", nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), l.workstation.list()[0].Name)
}

func TestRealSSHRepeatedRunIsImportedAheadOnTheHost(t *testing.T) {
	t.Parallel()
	connection := 0
	l := newLaptop(t, func(workstation *sandbox) { sandboxWithLibrary(workstation, "") })
	l.write("requirements.txt", "lib\n")
	login := l.read(l.outside("ssh/login"))
	run := func() store.Job {
		// The test's login drops the variables that sshd sets.
		connection++
		l.write(l.outside("ssh/login"), strings.Replace(login, "env -i", fmt.Sprint("env -i SSH_CONNECTION=", connection), 1))
		l.write("train.py", fmt.Sprintf("import lib\nprint(%d)\n", connection))
		assert.Equal(t, fmt.Sprint(connection), strings.TrimSpace(l.do(0, "run", "train.py").stdout))
		return l.workstation.list()[0]
	}
	run()
	_, declined := l.workstation.awaitStandby()
	require.Empty(t, declined)
	assert.NotEqual(t, store.ColdStart, run().Start.Kind)
}

func TestRealSSHReadsManyJobsInTheirOrder(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.do(0, "sweep", "--name", "grid", "--param", "x=1..6", "--minimize", "loss", "--", "echo", "loss={x}")
	l.server.Delay.Store(int64(2 * time.Millisecond))
	names := strings.Fields("grid-4 grid-1 grid-6 grid-2 grid-5 grid-3")
	assert.Equal(t, strings.Join(names, " is Complete\n")+" is Complete\n", l.do(0, "stop", names...).stdout)
	l.do(0, "wait", names...)
	assert.Contains(t, l.do(3, "wait", append(names, "absent", "missing")...).stderr, `"absent"`)
}
