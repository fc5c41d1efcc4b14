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

// chaosTrainer keeps its own account of what happened. It locks its devices as it was told it has
// them, and holds on to them, as does a stray child, if its supervisor dies.
const chaosTrainer = `
import fcntl, os, signal, sys, time
outside, share, seconds, code = sys.argv[1:]
def note(what):
    os.write(os.open(outside + "/account", os.O_WRONLY | os.O_APPEND | os.O_CREAT), f"{os.environ['HANDCAR_JOB']} {what}\n".encode())
signal.signal(signal.SIGHUP, signal.SIG_IGN)
note("began")
for device in filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")):
    try:
        fcntl.flock(os.open(f"{outside}/gpu-{device}", os.O_RDWR | os.O_CREAT), fcntl.LOCK_NB | (fcntl.LOCK_SH if share == "0.5" else fcntl.LOCK_EX))
    except BlockingIOError:
        note("found GPU " + device + " taken")
if os.fork() == 0:
    os.setsid()
    time.sleep(600)
time.sleep(float(seconds))
note("exits " + code)
os._exit(int(code))`

// chaos is clients that submit jobs, and a killer that goes for Handcar's processes meanwhile.
type chaos struct {
	*sandbox
	seed uint64

	mutex        sync.Mutex
	acknowledged []string
	// killed and kills belong to the killer until it has finished.
	killed map[int]bool
	kills  map[string]int
}

// TestChaos is short unless HANDCAR_CHAOS is full. HANDCAR_CHAOS_SEED chooses the jobs and the kinds
// of victim; the instants are the machine's.
func TestChaos(t *testing.T) {
	t.Parallel()
	jobs, clients, kills := 100, 10, 25
	if os.Getenv("HANDCAR_CHAOS") == "full" {
		jobs, clients, kills = 1000, 20, 200
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("HANDCAR_CHAOS_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	c := &chaos{sandbox: sandboxOn(t, gputest.New(t, 4)), seed: seed, killed: map[int]bool{}, kills: map[string]int{}}
	c.limit = 5 * patience // a job of low priority may wait for most of the run
	c.ok("config", "set", "cpus", "8")
	c.ok("config", "list") // the devices are detected once, before anything is killed
	c.write("train.py", chaosTrainer)
	c.write(c.outside("data/rows.txt"), "row\n")

	began := time.Now()
	submitted := make(chan struct{})
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() { c.submitAll(client, jobs/clients, submitted) })
	}
	random := rand.New(rand.NewPCG(seed, 1<<32))
	for i := range jobs {
		if <-submitted; i%(jobs/kills) == 0 {
			c.killOne([]string{"client", "_serve-job", "_serve-job", "_step", "_serve-queue"}[random.IntN(5)])
		}
	}
	group.Wait()
	c.finish(c.command("wait", "--all"))

	require.Len(t, c.acknowledged, jobs)
	endings := c.assertTruthful()
	c.eventually("no process is left", func() bool { return !slices.ContainsFunc(c.allPIDs(), c.showsOwnHome) })
	records, err := store.Open(store.Home(c.home))
	require.NoError(t, err)
	defer records.Close()
	faults, err := records.Check()
	require.NoError(t, err)
	assert.Empty(t, faults)
	t.Logf("seed %d, %s: killed %v; jobs ended as %v", seed, time.Since(began).Round(time.Second), c.kills, endings)
}

// submitAll is one client. It gives a job a new name when its command was killed before it answered.
func (c *chaos) submitAll(client, count int, submitted chan<- struct{}) {
	random := rand.New(rand.NewPCG(c.seed, uint64(client)))
	previous := ""
	for i := range count {
		gpus := []string{"0", "0", "0.5", "1", "1", "2"}[random.IntN(6)]
		flags := []string{"--gpus", gpus, "--cpus", strconv.Itoa(1 + random.IntN(2)), "--priority", strconv.Itoa(random.IntN(2))}
		if random.IntN(3) == 0 {
			flags = append(flags, "--dataset", c.outside("data"))
		}
		if random.IntN(8) == 0 && previous != "" {
			flags = append(flags, "--after", previous)
		}
		command := []string{"--", "python", "-IS", "train.py", c.root, gpus, fmt.Sprint(random.Float64() / 10), []string{"0", "0", "0", "3"}[random.IntN(4)]}
		for try := 0; ; try++ {
			previous = fmt.Sprintf("job-%d-%d-%d", client, i, try)
			if c.answered(slices.Concat([]string{"run", "-d", "--name", previous}, flags, command)...) {
				break
			}
		}
		c.mutex.Lock()
		c.acknowledged = append(c.acknowledged, previous)
		c.mutex.Unlock()
		submitted <- struct{}{}
		switch random.IntN(6) {
		case 0:
			c.answered("list")
		case 1, 2:
			c.answered("wait", previous, "--for", "Complete,Failed")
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

// killOne looks a while for a process of the wanted kind, and then takes any.
func (c *chaos) killOne(wanted string) {
	for tries := 0; ; tries++ {
		if tries == 100 {
			spare := c.inBackground(c.command("list", "--watch")) // so that there is one
			defer func() { _ = spare.Process.Kill() }()
		}
		pids := c.allPIDs()
		rand.New(rand.NewPCG(c.seed, uint64(len(c.killed)))).Shuffle(len(pids), func(i, j int) { pids[i], pids[j] = pids[j], pids[i] })
		for _, pid := range pids {
			if kind := c.kindOf(pid); kind == wanted || kind != "" && tries >= 50 {
				// The handle stays with one process, which is looked at again in case its ID has been reused.
				if victim, err := os.FindProcess(pid); err == nil && !c.killed[pid] && c.kindOf(pid) == kind && victim.Kill() == nil {
					c.killed[pid] = true
					c.kills[kind]++
					return
				}
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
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
		allowed := len(job.After) == 0 || jobs[job.After[0].Name].Status == store.Complete
		truthful := false
		switch {
		case job.Status == store.Complete:
			truthful = allowed && happened == "began, exits 0"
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
