package slurm

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"handcar/spec"
	"handcar/store"
)

func TestAJobsSettingsBecomeOptions(t *testing.T) {
	const base = "--nodes=1 --ntasks-per-node=1 --cpus-per-task="
	for want, job := range map[string]spec.Job{
		"1":                                {},
		"4":                                {Procs: 4},
		"2 --mem=2M":                       {Resources: spec.Resources{MilliCPU: 1500, Memory: 1<<20 + 1}},
		"2 --gres=gpu:2":                   {Resources: spec.Resources{MilliGPU: 2000}},
		"1 --gres=gpu:a100:1":              {Resources: spec.Resources{MilliGPU: 1000}, Slurm: []string{"gres=gpu:a100:1"}},
		"1 --time=1440":                    {Deadline: 24 * time.Hour, Grace: time.Minute},
		"1 --time=7":                       {Deadline: time.Minute, Grace: 5 * time.Minute},
		"1 --requeue":                      {Retries: 1},
		"1 --no-requeue --exclusive --qos": {Retries: 1, Slurm: []string{"no-requeue", "--exclusive", "qos"}},
	} {
		job.Nodes = 1
		options, err := sbatchOptions(job)
		require.NoError(t, err)
		assert.Equal(t, base+want, strings.Join(options, " "))
	}
}

func TestOptionsThatWouldBreakTheJobAreRefused(t *testing.T) {
	for _, option := range []string{"array=1-3", "--out=x", "ntasks=4", "wrap=id", "-p gpu", "p=gpu", "partition gpu", "=x"} {
		_, err := sbatchOptions(spec.Job{Nodes: 1, Slurm: []string{option}})
		assert.ErrorAs(t, err, new(*spec.InputError), option)
	}
}

func TestTheUsersOwnDependencyStays(t *testing.T) {
	assert.Equal(t, []string{"--qos=a", "--dependency=afterok:4:5,afterany:9", "--kill-on-invalid-dep=no"},
		withDependencies([]string{"--dependency=afterany:9", "--qos=a"}, []string{"4", "5"}))
}

func TestTheControllerGetsNoCredentialAndNoOuterAllocation(t *testing.T) {
	cmd := sbatch(t.Context(), store.SlurmCluster{Conf: "/etc/b.conf"}, []string{
		"LANG=C", "SBATCH_ACCOUNT=lab", "HF_TOKEN=hf_aBcDeFgHiJkLmNoPqRsTuVwXyZ01234567", "SLURM_MEM_PER_CPU=9", "CUDA_VISIBLE_DEVICES=3", "SBATCH_WAIT=1",
	})
	assert.Equal(t, []string{"LANG=C", "SBATCH_ACCOUNT=lab", "SLURM_CONF=/etc/b.conf"}, cmd.Env)
}

func TestTimesAreReadAsSqueueWritesThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.IntRange(0, 400*86400).Draw(t, "seconds")
		text := fmt.Sprintf("%d-%02d:%02d:%02d", seconds/86400, seconds/3600%24, seconds/60%60, seconds%60)
		if seconds < 86400 {
			text = strings.TrimPrefix(strings.TrimPrefix(text, "0-"), "00:")
		}
		total, isTime := parseTime(text)
		assert.True(t, isTime)
		assert.Equal(t, time.Duration(seconds)*time.Second, total)
	})
	for _, word := range []string{"UNLIMITED", "NOT_SET", "INVALID", ""} {
		_, isTime := parseTime(word)
		assert.False(t, isTime, word)
	}
}

func TestHowARunEnded(t *testing.T) {
	complete := Run{Final: true, Ending: &Ending{Status: store.Complete, Reason: store.ReasonCompleted}}
	preempted := Run{Ending: &Ending{Status: store.Failed, Reason: store.ReasonPreempted}}
	for name, c := range map[string]struct {
		state  State
		runs   []Run
		reason string
	}{
		"not asked about":                     {State{}, nil, ""},
		"waiting":                             {State{Name: "PENDING"}, nil, ""},
		"waiting after a launch that failed":  {State{Name: "PENDING", Restarts: 1}, nil, ""},
		"pending by an answer that is older":  {State{Name: "PENDING"}, []Run{{}}, ""},
		"still saving after a requeue":        {State{Name: "COMPLETING", Restarts: 1}, []Run{{}}, ""},
		"in a state of a later release":       {State{Name: "EXPEDITING"}, []Run{{}}, ""},
		"requeued":                            {State{Name: "PENDING", Restarts: 1}, []Run{preempted}, store.ReasonRequeued},
		"requeued, and long gone":             {State{Name: forgotten}, []Run{{}, complete}, store.ReasonRequeued},
		"complete, and long gone":             {State{Name: forgotten}, []Run{complete}, store.ReasonCompleted},
		"complete before its node failed":     {State{Name: "NODE_FAIL"}, []Run{complete}, store.ReasonCompleted},
		"preempted, and long gone":            {State{Name: forgotten}, []Run{preempted}, store.ReasonPreempted},
		"silent, and long gone":               {State{Name: forgotten}, []Run{{}}, store.ReasonSupervisorLost},
		"COMPLETED with no word of its steps": {State{Name: "COMPLETED"}, []Run{{}}, store.ReasonSupervisorLost},
		"never able to start":                 {State{Name: "FAILED"}, nil, store.ReasonSetupFailed},
		"out of time":                         {State{Name: "TIMEOUT"}, []Run{{}}, store.ReasonDeadline},
	} {
		var reason string
		if ending := Judge(slurmJob("fit", "1"), c.state, c.runs, 0); ending != nil {
			reason = ending.Reason
		}
		assert.Equal(t, c.reason, reason, name)
	}
}

func slurmJob(name, id string) store.Job {
	return store.Job{ID: spec.ID{Namespace: spec.DefaultNamespace, Name: name}, Detail: store.Detail{Slurm: &store.Slurm{ID: id, Handover: "ATTEMPT" + id}}}
}

// The answers have the form that Slurm 22.05 gives.
func TestAccountingTellsOfJobsThatTheControllerHasForgotten(t *testing.T) {
	bin := t.TempDir()
	answers := func(name, script string) {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	jobs := []store.Job{slurmJob("a", "1"), slurmJob("b", "2"), slurmJob("c", "3"), slurmJob("d", "4")}
	names := func() (names []string) {
		states, err := queryStates(store.SlurmCluster{Bin: bin}, jobs)
		require.NoError(t, err)
		for _, job := range jobs {
			names = append(names, Queue{States: states}.State(job).Name)
		}
		return names
	}
	answers("squeue", `printf '%-32s%-32s%-32s%-256s%-256s%s\n' 1 PENDING 0 'ReqNodeNotAvail, UnavailableNodes:n2' a /site/wrapper 4 RUNNING 0 None another /run.sh`)
	answers("sacct", `printf '2|b|CANCELLED by 0\n3|c|RUNNING\n'`)
	assert.Equal(t, []string{"PENDING", "CANCELLED", forgotten, forgotten}, names())
	answers("sacct", "echo Slurm accounting storage is disabled >&2; exit 1")
	assert.Equal(t, []string{"PENDING", forgotten, forgotten, forgotten}, names())

	answers("squeue", "echo slurm_load_jobs error: Unable to contact slurm controller >&2; exit 1")
	_, err := queryStates(store.SlurmCluster{Bin: bin}, jobs)
	assert.ErrorContains(t, err, "Unable to contact")
}

func TestASilentControllerHoldsNobodyUpAndIsAskedOnce(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(bin+"/squeue", []byte("#!/bin/sh\necho asked >> $0.calls\nuntil [ -e $0.gate ]; do sleep 0.05; done\n"), 0o755))
	home, err := store.Open(store.Home(t.TempDir()))
	require.NoError(t, err)
	defer home.Close()
	failure := func() string {
		queue, err := ReadQueue(home.Reader, store.SlurmCluster{Bin: bin}, true)
		assert.NoError(t, err)
		return queue.Failure
	}
	assert.Contains(t, failure(), "has not answered")
	assert.Contains(t, failure(), "has not answered")
	calls, _ := os.ReadFile(bin + "/squeue.calls")
	assert.Equal(t, "asked\n", string(calls))
	require.NoError(t, os.WriteFile(bin+"/squeue.gate", nil, 0o600))
	assert.Eventually(t, func() bool { return failure() == "" }, 10*time.Second, 20*time.Millisecond)
}

func TestOnlyAJobThatNobodyCancelledIsSubmittedAgain(t *testing.T) {
	for _, state := range []string{"PREEMPTED", "TIMEOUT", "NODE_FAIL"} {
		assert.True(t, LeftUnrequeued(State{Name: state}, Run{}), state)
	}
	assert.True(t, LeftUnrequeued(State{Name: "FAILED"}, Run{RequeueRefused: true}))
	assert.False(t, LeftUnrequeued(State{Name: "CANCELLED"}, Run{RequeueRefused: true}))
	assert.False(t, LeftUnrequeued(State{Name: forgotten}, Run{}))
	assert.False(t, LeftUnrequeued(State{Name: "NODE_FAIL"}, Run{Final: true}))
}

func TestAJournalOutlastsALineThatWasCutShort(t *testing.T) {
	h := Handover(t.TempDir())
	require.NoError(t, os.WriteFile(h.Path(journalFile), []byte(`{"Index":0,"Nodes":"n1"}`+"\n"+`{"Index":0,"Fin`), 0o600))
	require.NoError(t, appendRecord(h.Path(journalFile), Run{Index: 1, Nodes: "n2"}))
	runs, err := h.Runs()
	require.NoError(t, err)
	require.Len(t, runs, 2)
	assert.Equal(t, "n1n2", runs[0].Nodes+runs[1].Nodes)
}

func TestOnlyAnOptionThatAsksForTermMakesThatTheTimeLimit(t *testing.T) {
	for option, warns := range map[string]bool{
		"signal=TERM@60": true, "--signal=B:15": true, "signal=RB:sigterm@5": true, "signal=USR1@90": false, "signal=B:10@15": false, "comment=TERM": false,
	} {
		assert.Equal(t, warns, warnsByTerm(option), option)
	}
}

func TestALongInputArrivesWholeAndTakesBoundedRoom(t *testing.T) {
	h := Handover(t.TempDir())
	for _, name := range []string{inputFile, inputEndFile} {
		require.NoError(t, os.WriteFile(h.Path(name), nil, 0o600))
	}
	given := make([]byte, 2*inputRing+12345)
	_, _ = rand.NewChaCha8([32]byte{}).Read(given)
	passed := make(chan error, 1)
	// The first read is short, so that later ones straddle the ring's end.
	go func() { passed <- h.PassInput(io.MultiReader(bytes.NewReader(given[:7]), bytes.NewReader(given[7:]))) }()
	var taken bytes.Buffer
	require.NoError(t, h.TakeInput(&taken))
	require.NoError(t, <-passed)
	assert.True(t, bytes.Equal(given, taken.Bytes()))
	info, err := os.Stat(h.Path(inputFile))
	require.NoError(t, err)
	assert.EqualValues(t, inputRing, info.Size())
}
