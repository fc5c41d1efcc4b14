package slurm

import (
	"cmp"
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
// Nor does it hold the caller up. The query goes on aside, and a later call finds its answer.
func ReadQueue(r store.Reader, cluster store.SlurmCluster, urgent bool) (q Queue, err error) {
	name := "queue-" + files.ContentOf([]byte(cluster.Bin + "\x00" + cluster.Conf)).SHA256[:16]
	if files.LoadJSON(filepath.Join(r.Home.Slurm(), name), &q) == nil && !q.isDue(urgent) {
		return q, nil
	}
	var fresh Queue
	done := make(chan error, 1)
	go func() {
		var err error
		fresh, err = refreshQueue(r, cluster, name, urgent)
		done <- err
	}()
	select {
	case err := <-done:
		return fresh, err
	case <-time.After(patience + time.Second/2):
		return q.unanswered(), nil
	}
}

// patience is how long anyone waits for the controller.
const patience = 3 * time.Second

func (q Queue) unanswered() Queue {
	q.AskedAt, q.Failure = time.Now(), fmt.Sprint("squeue has not answered within ", patience)
	return q
}

func refreshQueue(r store.Reader, cluster store.SlurmCluster, name string, urgent bool) (q Queue, err error) {
	lock, path := flock.New(r.Home.Lock(name)), filepath.Join(r.Home.Slurm(), name)
	if err := lock.Lock(); err != nil {
		return q, err
	}
	defer lock.Close()
	if files.LoadJSON(path, &q) == nil && !q.isDue(urgent) {
		return q, nil
	}
	// The jobs are listed first, so that none is missing from the answer for being newer than it.
	jobs, err := r.Jobs(store.Filter{InSlurm: true})
	if err != nil {
		return q, err
	}
	// This process may end before the answer, and the next must not add its query to those of a busy controller.
	before, noted := q, make(chan struct{})
	late := time.AfterFunc(patience, func() {
		defer close(noted)
		_ = files.SaveJSON(path, before.unanswered()) // as below
	})
	states, err := queryStates(cluster, slices.DeleteFunc(jobs, func(job store.Job) bool { return job.Slurm.Cluster != cluster }))
	if !late.Stop() {
		<-noted
	}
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
		fmt.Sprintf("--Format=JobID:%d,State:%[1]d,RestartCnt:%[1]d,Reason:%[2]d,Name:%[2]d,Command:1024", narrowColumn, wideColumn))
	if err != nil {
		return nil, err
	}
	listed, states := parseQueue(answer), map[string]State{}
	var missing []store.Job
	var numbers []string
	for _, job := range jobs {
		// After a cluster's reset, another job may have the number. Anyone may rename a job, and a site's wrapper may
		// replace its script, so either one will do.
		if row, found := listed[job.Slurm.ID]; found && (row.name == jobName(job.ID) || strings.Contains(row.script, job.Slurm.Handover)) {
			states[queueKey(job)] = row.State
		} else {
			missing, numbers = append(missing, job), append(numbers, job.Slurm.ID)
		}
	}
	if len(missing) == 0 {
		return states, nil
	}
	// This fails on a cluster with no accounting, where the journal has to do.
	answer, _ = ask(cluster, "sacct", "--noheader", "--allocations", "--parsable2", "--format=JobIDRaw,JobName,State", "--jobs="+strings.Join(numbers, ","))
	past := parseAccounting(answer)
	for _, job := range missing {
		states[queueKey(job)] = State{Name: cmp.Or(past[queueKey(job)], forgotten)}
	}
	return states, nil
}

// squeue's answer is read by its columns, since a name or a reason may hold any character.
const narrowColumn, wideColumn = 32, 256

type queueRow struct {
	State
	name, script string
}

// parseQueue returns the rows by their jobs' numbers.
func parseQueue(answer string) map[string]queueRow {
	rows := map[string]queueRow{}
	for line := range strings.Lines(answer) {
		next := func(width int) (column string) {
			width = min(width, len(line))
			column, line = line[:width], line[width:]
			return strings.TrimSpace(column)
		}
		id, state := next(narrowColumn), next(narrowColumn)
		restarts, _ := strconv.Atoi(next(narrowColumn)) // what is no number counts as none
		rows[id] = queueRow{State{state, next(wideColumn), restarts}, next(wideColumn), line}
	}
	return rows
}

// parseAccounting keeps only ends. Accounting may show a job as running for ever, where the controller lost it.
func parseAccounting(answer string) map[string]string {
	states := map[string]string{}
	for line := range strings.Lines(answer) {
		// A state may go on, as in "CANCELLED by 1000".
		if fields := strings.Fields(strings.ReplaceAll(line, "|", " ")); len(fields) >= 3 && (State{Name: fields[2]}).Over() {
			states[fields[0]+" "+fields[1]] = fields[2]
		}
	}
	return states
}

// Cancel takes the jobs out of Slurm, with one command for each cluster. One that the controller is slow to
// answer goes on alone. A job that stays in Slurm for all that has been told not to train.
func Cancel(jobs ...store.Slurm) {
	ids := map[store.SlurmCluster][]string{}
	for _, job := range jobs {
		ids[job.Cluster] = append(ids[job.Cluster], job.ID)
	}
	for cluster := range ids {
		done := make(chan struct{})
		go func() {
			defer close(done)
			_, _ = ask(cluster, "scancel", append([]string{"--quiet"}, ids[cluster]...)...)
		}()
		select {
		case <-done:
		case <-time.After(patience):
		}
	}
}
