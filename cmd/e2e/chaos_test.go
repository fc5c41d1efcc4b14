package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/gpu/gputest"
	"handcar/store"
)

// chaosTrainer keeps its own account of what happened. It checks its input, locks its devices as it
// was told it has them, and holds on to them, as does a stray child, if its supervisor dies.
const chaosTrainer = `
import fcntl, os, signal, sys, time
outside, given, share, seconds, code = sys.argv[1:]
def note(what):
    os.write(os.open(outside + "/account", os.O_WRONLY | os.O_APPEND | os.O_CREAT), f"{os.environ['HANDCAR_JOB']} {what}\n".encode())
signal.signal(signal.SIGHUP, signal.SIG_IGN)
note("began")
if given == "package":
    import alpha
if given == "dataset" and open(os.environ["HANDCAR_DATASET"] + "/rows.txt").read() != "row":
    note("found the wrong dataset")
if given == "model" and open(os.environ["HANDCAR_MODEL"] + "/model.safetensors").read() != "weights":
    note("found the wrong model")
for device in filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
    try:
        fcntl.flock(os.open(f"{outside}/gpu-{device}", os.O_RDWR | os.O_CREAT), fcntl.LOCK_NB | (fcntl.LOCK_SH if share == "0.5" else fcntl.LOCK_EX))
    except BlockingIOError:
        note("found GPU " + device + " taken")
if os.fork() == 0:
    os.setsid()
    time.sleep(600)
if given == "search":
    for epoch in range(6):
        print("loss =", abs(float(os.environ["KUBEFLOW_TRAINER_OPT_X"]) - 0.3), flush=True)
        time.sleep(0.25)
time.sleep(float(seconds))
note("exits " + code)
os._exit(int(code))`

// chaos is clients that submit jobs, and a killer that goes for Handcar's processes meanwhile.
type chaos struct {
	*sandbox
	seed uint64

	mutex        sync.Mutex
	acknowledged []string
	// The rest belongs to the killer until it has finished.
	random *rand.Rand
	killed map[int]bool
	kills  map[string]int
	// took is how long each of the killer's own commands last ran, when it was not killed.
	took map[string]time.Duration
}

// chaosVictims are taken in turn, in a new order each round. gc is rare, since it reads the whole home.
var chaosVictims = []string{
	"client", "client", "client", "supervisor", "supervisor", "supervisor", "supervisor", "watcher", "watcher",
	"fetch", "fetch", "build", "export", "export", "import", "import", "delete", "gc", "standby", "interpreter", "controller", "controller", "trial",
}

func chaosSetting(t *testing.T, name string, fallback int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv("HANDCAR_CHAOS_"+name), strconv.Itoa(fallback)))
	require.NoError(t, err, name)
	return value
}

// TestChaos is short unless HANDCAR_CHAOS_JOBS and HANDCAR_CHAOS_KILLS say otherwise.
// HANDCAR_CHAOS_SEED chooses the jobs and the order of the victims; the instants are the machine's.
func TestChaos(t *testing.T) {
	t.Parallel()
	const clients = 10
	jobs, kills, seed := chaosSetting(t, "JOBS", 100), chaosSetting(t, "KILLS", 2*len(chaosVictims)), uint64(chaosSetting(t, "SEED", 1))
	c := &chaos{
		sandbox: sandboxOn(t, gputest.New(t, 4)), seed: seed, random: rand.New(rand.NewPCG(seed, 1<<32)),
		killed: map[int]bool{}, kills: map[string]int{}, took: map[string]time.Duration{},
	}
	c.limit = 5 * patience // a job of low priority may wait for much of the run
	c.serveHub()
	c.serveIndex()
	c.ok("config", "set", "cpus", "8")
	c.ok("config", "list") // the devices are detected once, before anything is killed
	c.write("train.py", chaosTrainer)
	c.write(c.outside("data/rows.txt"), "row")
	c.makeArchive()
	c.withSampler()
	trials := min(jobs/6, 1000)
	c.submitSweep(trials)

	began := time.Now()
	// The clients may run only a little ahead of the killer, which spreads the kills over the whole run.
	submitted := make(chan struct{}, clients)
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() { c.submitAll(client, (jobs+client)/clients, submitted) })
	}
	victims, done := slices.Clone(chaosVictims), 0
	for i := range jobs {
		for <-submitted; done < (i+1)*kills/jobs; done++ {
			if done%len(victims) == 0 {
				c.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
			}
			c.kill(victims[done%len(victims)])
		}
	}
	group.Wait()
	c.finish(c.command("wait", "--all"))

	require.GreaterOrEqual(t, len(c.acknowledged), jobs)
	c.assertSweepIsWhole(trials)
	endings := c.assertTruthful()
	c.eventually("no process is left", func() bool { return !slices.ContainsFunc(c.allPIDs(), c.showsOwnHome) })
	c.assertHomeIsSound()
	t.Logf("seed %d, %s: killed %v; jobs ended as %v", seed, time.Since(began).Round(time.Second), c.kills, endings)
}

// submitAll is one client.
func (c *chaos) submitAll(client, count int, submitted chan<- struct{}) {
	random := rand.New(rand.NewPCG(c.seed, uint64(client)))
	previous := ""
	for i := range count {
		flags := []string{"--cpus", strconv.Itoa(1 + random.IntN(2)), "--priority", strconv.Itoa(random.IntN(2))}
		if random.IntN(8) == 0 && previous != "" {
			flags = append(flags, "--after", previous)
		}
		given := pick(random, "nothing", "nothing", "nothing", "nothing", "dataset", "dataset", "model", "package")
		previous = c.submit(random, fmt.Sprintf("job-%d-%d", client, i), given, pick(random, "0", "0", "0.5", "1", "1", "2"), flags...)
		submitted <- struct{}{}
		switch random.IntN(6) {
		case 0:
			c.answered("list")
		case 1, 2:
			c.answered("wait", previous, "--for", "Complete,Failed")
		}
	}
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// submit returns the job's name. It takes a new one when the command was killed before it answered.
func (c *chaos) submit(random *rand.Rand, prefix, given, gpus string, flags ...string) string {
	input := map[string][]string{"dataset": {"--dataset", c.outside("data")}, "model": {"--model", "hf://org/model"}, "package": {"--with", "alpha"}}[given]
	// Python starts sooner without its site module, which only the package needs.
	python := []string{"--", "python", "-IS"}
	if given == "package" {
		python = python[:2]
	}
	script := []string{"train.py", c.root, given, gpus, fmt.Sprint(random.Float64() / 10), pick(random, "0", "0", "0", "3")}
	for try := 0; ; try++ {
		name := fmt.Sprintf("%s-%d", prefix, try)
		if c.answered(slices.Concat([]string{"run", "-d", "--name", name, "--gpus", gpus}, flags, input, python, script)...) {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.acknowledged = append(c.acknowledged, name)
			return name
		}
	}
}

// answered runs a command, which must either be killed or succeed without a complaint.
func (c *chaos) answered(args ...string) bool {
	cmd := c.command(args...)
	began := time.Now()
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() == -1 && time.Since(began) < c.limit {
		return false
	}
	assert.NoError(c.t, err, "handcar %q: %s", args, output)
	assert.NotRegexp(c.t, "database is locked|could not check", string(output))
	return true
}

// assertTruthful holds each record against the trainers' account and the killer's, and counts the reasons.
func (c *chaos) assertTruthful() map[string]int {
	account := map[string][]string{}
	for line := range strings.Lines(c.read(c.outside("account"))) {
		name, what, _ := strings.Cut(strings.TrimSpace(line), " ")
		account[name] = append(account[name], what)
	}
	jobs, endings := map[string]store.Job{}, map[string]int{}
	for _, job := range c.list() {
		jobs[job.Name] = job
		endings[job.Reason]++
	}
	for _, name := range c.acknowledged {
		assert.Contains(c.t, jobs, name, "an acknowledged job was lost")
	}
	for name := range account {
		assert.Contains(c.t, jobs, name, "a job ran with no record")
	}
	for name, job := range jobs {
		happened, step := strings.Join(account[name], ", "), job.Step(job.FailedStep)
		if job.Labels["sweep"] == chaosSweep {
			happened = c.withoutRestarts(name, happened)
		}
		allowed := len(job.After) == 0 || jobs[job.After[0].Name].Status == store.Complete
		truthful := false
		switch {
		case job.Status == store.Complete:
			truthful = allowed && happened == "began, exits 0"
		case job.Reason == store.ReasonStoppedEarly:
			truthful = job.Labels["sweep"] == chaosSweep && strings.Count(happened, "began") == 1
		case job.Status != store.Failed:
		case job.Reason == "DependencyFailed":
			truthful = !allowed && happened == ""
		case job.Reason == "SupervisorLost":
			truthful = allowed && c.killed[job.SupervisorPID] && slices.Contains([]string{"", "began", "began, exits 0", "began, exits 3"}, happened)
		case job.Reason != "StepFailed" || step.ExitCode == nil:
		case *step.ExitCode == 137:
			truthful = c.killed[step.PID] && happened == ""
		default:
			truthful = allowed && happened == fmt.Sprint("began, exits ", *step.ExitCode)
		}
		assert.True(c.t, truthful, "%s is %s (%s: %s), and its trainer says %q", name, job.Status, job.Reason, job.Message, happened)
	}
	return endings
}

// assertHomeIsSound has gc clear what the killed commands left, and doctor check all that remains.
// It then has doctor rebuild the database.
func (c *chaos) assertHomeIsSound() {
	c.ok("gc")
	left, err := os.ReadDir(store.Home(c.home).Temp())
	require.NoError(c.t, err)
	assert.Empty(c.t, left)
	folders, err := store.Home(c.home).JobFolders()
	require.NoError(c.t, err)
	assert.Equal(c.t, len(folders), strings.Count(c.ok("list", "-A", "-o", "name"), "\n"), "each folder has a record")
	report := c.doctorSays()
	assert.Regexp(c.t, `(?m)^database +ok`, report)
	assert.NotRegexp(c.t, `(?m)^(folders|store) +fault`, report)

	records := c.ok("list", "-A", "-o", "json")
	require.NoError(c.t, os.Remove(store.Home(c.home).Database()))
	c.doctorSays()
	assert.True(c.t, records == c.ok("list", "-A", "-o", "json"), "the backups hold every record")
}
