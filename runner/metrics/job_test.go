package metrics

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"handcar/runner/metrics/source"
	st "handcar/runner/metrics/source/sourcetest"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

// testJob is a job in a real database, whose files and output the test writes.
type testJob struct {
	t *testing.T
	*store.Store
	id      spec.ID
	attempt int
	start   Start
	// refusal is what saving fails with.
	refusal error
}

func newJob(t *testing.T) *testJob {
	s, err := store.Open(store.Home(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	j := &testJob{t: t, Store: s}
	j.replace()
	return j
}

// replace begins a new job.
func (j *testJob) replace() {
	count, err := j.Count(store.Filter{})
	require.NoError(j.t, err)
	j.id, j.attempt, j.start = spec.ID{Namespace: "default", Name: fmt.Sprint("job-", count)}, 1, Start{source.Seconds(st.Since), time.Now().Add(-time.Minute)}
	require.NoError(j.t, j.Update(store.Unsynced, func(tx *store.Tx) error {
		_, err := tx.Insert(store.Job{ID: j.id, Status: store.Complete}, store.Submission{})
		return err
	}))
}

func (j *testJob) path(name string) string { return filepath.Join(string(j.Home.Job(j.id)), name) }

func (j *testJob) write(name string, content []byte) { st.Write(j.t, j.path(name), content) }

func (j *testJob) record() store.Job {
	job, err := j.Job(j.id)
	require.NoError(j.t, err)
	job.Attempt = j.attempt
	return job
}

func (j *testJob) update(change func(*store.Tx, *store.Job) error) error {
	if j.refusal != nil {
		return j.refusal
	}
	job := j.record()
	return j.Update(store.Unsynced, func(tx *store.Tx) error { return change(tx, &job) })
}

func (j *testJob) config(picks ...string) Config {
	return Config{
		Job: j.record(), Picks: picks, Lines: []string{j.path("metrics.jsonl")}, Folders: []Folder{{Path: j.path("")}},
		Start: j.start, Credentials: &secret.Set{}, Update: j.update,
	}
}

func (j *testJob) collector(picks ...string) *Collector {
	c, err := New(j.Reader, j.config(picks...))
	require.NoError(j.t, err)
	return c
}

func printLine(c *Collector, line string) { fmt.Fprintln(c.Scanner(0, func() int { return 0 }), line) }

// curves words each metric's points as "step:value step:value".
func (j *testJob) curves() map[string]string {
	curves := map[string]string{}
	require.NoError(j.t, j.EachRun(j.record(), func(run store.History) error {
		words := []string{curves[run.Name]}
		for _, point := range run.Points {
			words = append(words, fmt.Sprintf("%d:%s", point.Step, point.Value))
		}
		curves[run.Name] = strings.TrimSpace(strings.Join(words, " "))
		return nil
	}))
	return curves
}

// saved does what the collector does each second while the job runs.
func (j *testJob) saved(c *Collector) map[string]string {
	_, err := c.readLines(false)
	require.NoError(j.t, err)
	c.findLoggerFiles()
	require.NoError(j.t, c.readLoggers(false))
	require.NoError(j.t, c.save(false))
	return j.curves()
}

func (j *testJob) finish(c *Collector) (curves map[string]string, notices []string) {
	require.NoError(j.t, c.Finish())
	return j.curves(), c.Notices(true)
}
