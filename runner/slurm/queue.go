package slurm

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/store"
	"handcar/store/files"
)

// State is what Slurm says of a job. It is zero for a job that has not been asked about yet.
type State struct {
	Name, Reason string
	Restarts     int
}

// forgotten is the state of a job that has left the controller's memory, on a cluster whose accounting cannot tell more.
const forgotten = "FORGOTTEN"

// Over reports whether Slurm is done with the job.
func (s State) Over() bool {
	_, bySlurm := endings[s.Name]
	return bySlurm || s.Name == "COMPLETED" || s.Name == "FAILED" || s.Name == forgotten
}

// Waiting says why a job has not started.
func (s State) Waiting(id string) string {
	if s.Name != "PENDING" || s.Reason == "None" {
		return "waiting as Slurm job " + id
	}
	return fmt.Sprintf("waiting as Slurm job %s (%s)", id, s.Reason)
}

// A job's start and its own end show in the journal, so Slurm is asked only for what is rare. The pause
// after a query is a quarter of the time for which the answer has stayed the same, within these bounds.
const (
	// urgentPause is for a command that someone has just typed, and for a run that has ended and awaits Slurm's word.
	urgentPause   = 2 * time.Second
	shortestPause = 5 * time.Second
	longestPause  = time.Minute
)

// Queue is the latest answer about all of a home's jobs on one cluster. Every process shares it, through a file.
type Queue struct {
	AskedAt, ChangedAt time.Time
	States             map[string]State
	// Failure is why the last query failed. States are then those of an earlier one.
	Failure string
}

func queueKey(job store.Job) string { return job.Slurm.ID + " " + jobName(job.ID) }

// State returns that of one job.
func (q Queue) State(job store.Job) State { return q.States[queueKey(job)] }

func (q Queue) isDue(urgent bool) bool {
	pause := min(max(q.AskedAt.Sub(q.ChangedAt)/4, shortestPause), longestPause)
	switch {
	case q.Failure != "":
		pause = longestPause / 2
	case urgent:
		pause = urgentPause
	}
	return time.Since(q.AskedAt).Abs() >= pause
}

// ReadQueue asks Slurm if that is due. A controller that does not answer is no error: it has ended no job.
func ReadQueue(r store.Reader, cluster store.SlurmCluster, urgent bool) (q Queue, err error) {
	name := "queue-" + files.ContentOf([]byte(cluster.Bin + "\x00" + cluster.Conf)).SHA256[:16]
	path := filepath.Join(r.Home.Slurm(), name)
	if files.LoadJSON(path, &q) == nil && !q.isDue(urgent) {
		return q, nil
	}
	lock := flock.New(r.Home.Lock(name))
	if err := lock.Lock(); err != nil {
		return q, err
	}
	defer lock.Close()
	if q = (Queue{}); files.LoadJSON(path, &q) == nil && !q.isDue(urgent) {
		return q, nil
	}
	// The jobs are listed first, so that none is missing from the answer for being newer than it.
	jobs, err := r.Jobs(store.Filter{InSlurm: true})
	if err != nil {
		return q, err
	}
	states, err := queryStates(cluster, slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Slurm.Cluster != cluster }))
	if q.AskedAt, q.Failure = time.Now(), ""; err != nil {
		q.Failure = err.Error()
	} else if !maps.Equal(states, q.States) {
		q.States, q.ChangedAt = states, q.AskedAt
	}
	_ = files.SaveJSON(path, q) // on a full disk, the answer still serves this process
	return q, nil
}

// queryStates asks the controller once, and the accounting once if the controller has forgotten some of the jobs.
func queryStates(cluster store.SlurmCluster, jobs []store.Job) (map[string]State, error) {
	answer, err := ask(cluster, "squeue", "--noheader", "--all", "--states=all", "--user="+strconv.Itoa(os.Getuid()),
		"--Format=JobID:32,State:32,RestartCnt:16,Name:256,Reason:256")
	if err != nil {
		return nil, err
	}
	listed, states := parseQueue(answer), map[string]State{}
	var missing []string
	for _, job := range jobs {
		if _, found := listed[queueKey(job)]; !found {
			missing = append(missing, job.Slurm.ID)
		}
	}
	if len(missing) > 0 {
		// This fails on a cluster with no accounting, where the journal has to do.
		answer, _ := ask(cluster, "sacct", "--noheader", "--allocations", "--parsable2", "--format=JobIDRaw,JobName,State", "--jobs="+strings.Join(missing, ","))
		past := parseAccounting(answer)
		maps.Copy(past, listed)
		listed = past
	}
	for _, job := range jobs {
		state, found := listed[queueKey(job)]
		if !found {
			state.Name = forgotten
		}
		states[queueKey(job)] = state
	}
	return states, nil
}

func parseQueue(answer string) map[string]State {
	states := map[string]State{}
	for line := range strings.Lines(answer) {
		if fields := strings.Fields(line); len(fields) >= 4 {
			restarts, _ := strconv.Atoi(fields[2]) // what is no number counts as none
			states[fields[0]+" "+fields[3]] = State{fields[1], strings.Join(fields[4:], " "), restarts}
		}
	}
	return states
}

// parseAccounting keeps only ends. Accounting may show a job as running for ever, where the controller lost it.
func parseAccounting(answer string) map[string]State {
	states := map[string]State{}
	for line := range strings.Lines(answer) {
		// A state may go on, as in "CANCELLED by 1000".
		if fields := strings.Fields(strings.ReplaceAll(line, "|", " ")); len(fields) >= 3 && (State{Name: fields[2]}).Over() {
			states[fields[0]+" "+fields[1]] = State{Name: fields[2]}
		}
	}
	return states
}

// Cancel takes the jobs out of Slurm, with one command for each cluster.
func Cancel(jobs ...store.Slurm) (failures error) {
	ids := map[store.SlurmCluster][]string{}
	for _, job := range jobs {
		ids[job.Cluster] = append(ids[job.Cluster], job.ID)
	}
	for cluster := range ids {
		_, err := ask(cluster, "scancel", append([]string{"--quiet"}, ids[cluster]...)...)
		failures = errors.Join(failures, err)
	}
	return failures
}
