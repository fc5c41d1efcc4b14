package web

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

func (s site) table(query string) results.Table {
	s.t.Helper()
	return read[struct{ Table results.Table }](s, "/api/jobs?"+query).Table
}

func TestTheTableIsTheListFilteredSortedAndPaged(t *testing.T) {
	s := newSite(t)
	s.report(s.add("oldest", func(job *store.Job) { job.Metrics = map[string]store.Value{"rare": 1} }), "rare", 1)
	for i := range pageSize + 2 {
		loss := float64((i + 10) % (pageSize + 2))
		s.report(s.add(fmt.Sprint("job-", i), func(job *store.Job) {
			job.Command, job.Metrics = []string{"python", "train.py", fmt.Sprint("--lr=", i/2), fmt.Sprint("--seed=", i%2)}, map[string]store.Value{"loss": store.Value(loss)}
		}), "loss", float64(-i), loss)
	}
	for name, team := range map[string]string{"odd": "vision", "even": "speech"} {
		s.add(name, func(job *store.Job) {
			job.Namespace, job.Status, job.Labels = team, store.Failed, map[string]string{"data": "v2", "team": team}
		})
	}
	for query, want := range map[string]struct {
		first string
		total int
	}{
		"search=JOB-4": {"job-49", 11}, "search=vision/od": {"odd", 1}, "status=failed,stopped&namespace=speech": {"even", 1},
		"label=data=v2+team=vision": {"odd", 1}, "label=team=speech,data=v2": {"even", 1}, "label=data=v2&label=team=vision": {"odd", 1},
		"sort=loss": {"job-42", 55}, "sort=loss&order=descending": {"job-41", 55}, "sort=min:loss": {"job-51", 55}, "sort=rare": {"oldest", 55},
		"where=lr+<+3,+seed=0": {"job-4", 3}, "where=lr<3&group=seed&sort=param:lr": {"job-1", 3}, "offset=52": {"job-1", 55},
	} {
		table := s.table(query)
		assert.Equal(t, want.first, table.Rows[0].Job.Name, query)
		assert.Equal(t, want.total, table.Total, query)
	}
	first := s.table("column=min:loss&namespace=default")
	assert.Equal(t, []string{"loss", "rare"}, first.Names.Metrics, "a metric that this page lacks is offered")
	assert.Equal(t, []string{"lr", "seed"}, first.Parameters)
	assert.EqualValues(t, -51, first.Rows[0].Values["min:loss"])
}

func TestAFailureSaysWhatWasWrong(t *testing.T) {
	s := newSite(t)
	s.add("a")
	for path, want := range map[string]reply{
		"/api/jobs?status=done":                    {status: 400, body: `"done" is not a status`},
		"/api/jobs?label=data":                     {status: 400, body: "write KEY=VALUE"},
		"/api/jobs?where=lr":                       {status: 400, body: "is no condition"},
		"/api/jobs?offset=-1":                      {status: 400, body: `offset is "-1"`},
		"/api/chart?job=default/a&width=99999":     {status: 400, body: "from 100 to 8000"},
		"/api/chart?job=default/a&smooth=1":        {status: 400, body: "from 0 to 0.999"},
		"/api/diff":                                {status: 400, body: "choose from 1 to 100 jobs"},
		"/api/jobs/team/a":                         {status: 404, body: `job "a" not found in namespace "team"`},
		"/api/sweeps/default/a":                    {status: 404, body: "not found"},
		"/api/jobs/default/a/log/raw?step=../../x": {status: 404, body: "which has node-0"},
		"/api/jobs/default/a/output?path=../logs":  {status: 404, body: `output "../logs" not found`},
	} {
		answer := s.send(http.MethodGet, path)
		assert.Equal(t, want.status, answer.status, path)
		assert.Contains(t, answer.body, want.body, path)
		assert.Equal(t, "text/plain; charset=utf-8", answer.header.Get("Content-Type"), path)
	}
}

func TestStopNeedsAPost(t *testing.T) {
	s := newSite(t)
	s.add("a", func(job *store.Job) { job.Status = store.Suspended })
	for _, c := range []struct {
		method string
		want   store.Status
	}{{http.MethodGet, store.Suspended}, {http.MethodPost, store.Stopped}} {
		s.send(c.method, "/api/jobs/default/a/stop")
		assert.Equal(t, c.want, read[struct{ Job store.Job }](s, "/api/jobs/default/a").Job.Status)
	}
}

func TestAChangeGivesTheHomeANewVersion(t *testing.T) {
	s := newSite(t)
	require.NoError(t, os.Chtimes(s.store.Home.Changed(), store.Time(1).Time(), store.Time(1).Time()))
	before := read[string](s, "/api/changes")
	assert.Equal(t, before, read[string](s, "/api/changes"))
	s.add("a")
	assert.NotEqual(t, before, read[string](s, "/api/changes?seen="+before))
}

func TestOutputsAreInertDownloads(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	for name, file := range map[string]struct{ content, kind string }{
		"report.html": {"<!doctype html><script>alert(1)</script>", "application/octet-stream"},
		"plot.svg":    {`<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>`, "application/octet-stream"},
		"fake.png":    {"<html>", "application/octet-stream"},
		"real.png":    {"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "image/png"},
		"people.csv":  {"BMI,age\n22.5,40\n", "application/octet-stream"},
		"formats.txt": {"GIF89a is from 1989\r\n", "application/octet-stream"},
	} {
		s.write(filepath.Join(job.OutputDir, name), file.content)
		answer := s.send(http.MethodGet, "/api/jobs/default/a/output?path="+name)
		assert.Equal(t, file.content, answer.body)
		assert.Equal(t, file.kind, answer.header.Get("Content-Type"), name)
		assert.Equal(t, "attachment; filename="+name, answer.header.Get("Content-Disposition"))
		assert.Contains(t, answer.header.Get("Content-Security-Policy"), "sandbox")
		assert.Equal(t, "nosniff", answer.header.Get("X-Content-Type-Options"))
	}
	assert.Equal(t, "<!doc", s.send(http.MethodGet, "/api/jobs/default/a/output?path=report.html", "Range", "bytes=0-4").body)
	assert.Equal(t, 2, read[struct{ Total int }](s, "/api/jobs/default/a/outputs?search=PNG").Total)
}

func TestALinkIsFollowedOnlyToTheJobsOwnFiles(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	dir := s.store.Home.Job(job.ID)
	for name, target := range map[string]struct {
		path string
		want int
	}{
		"latest":  {filepath.Join(job.OutputDir, "epoch-3"), http.StatusOK},
		"foreign": {filepath.Join(t.TempDir(), "key"), http.StatusForbidden},
		"private": {dir.Private("note"), http.StatusForbidden},
		"beside":  {string(dir) + "-beside/file", http.StatusForbidden},
	} {
		s.write(target.path, "its content")
		require.NoError(t, os.MkdirAll(job.OutputDir, 0o700))
		require.NoError(t, os.Symlink(target.path, filepath.Join(job.OutputDir, name)))
		answer := s.send(http.MethodGet, "/api/jobs/default/a/output?path="+name)
		assert.Equal(t, target.want, answer.status, name)
		assert.Equal(t, target.want == http.StatusOK, answer.body == "its content", name)
	}
}

func TestARequestIsTiedToTheJobAndAttemptThatThePageShowed(t *testing.T) {
	s := newSite(t)
	job := s.add("a", func(job *store.Job) { job.Status, job.Attempt = store.Suspended, 2 })
	created := func(at store.Time) string { return "created=" + at.Time().UTC().Format(time.RFC3339Nano) }
	for query, why := range map[string]string{
		created(job.CreatedAt-1) + "&attempt=2": "another has taken its name", created(job.CreatedAt) + "&attempt=1": "has been restarted",
	} {
		for pattern := range s.api() {
			if method, rest, isAboutJob := strings.Cut(pattern, " /api/jobs/{namespace}/{name}"); isAboutJob {
				answer := s.send(method, "/api/jobs/default/a"+rest+"?"+query)
				assert.Equal(t, http.StatusConflict, answer.status, pattern)
				assert.Contains(t, answer.body, why, pattern)
			}
		}
	}
	assert.Equal(t, store.Suspended, read[struct{ Job store.Job }](s, "/api/jobs/default/a").Job.Status)
	assert.Equal(t, http.StatusOK, s.send(http.MethodPost, "/api/jobs/default/a/stop?attempt=2&"+created(job.CreatedAt)).status)
}

func TestAChangeSparesAJobThatTookTheNameAfterTheRequestWasChecked(t *testing.T) {
	s := newSite(t)
	old := s.add("a", func(job *store.Job) { job.CreatedAt = 1 })
	require.NoError(t, s.backend.Delete(t.Context(), []spec.ID{old.ID}, nil))
	next := s.add("a", func(job *store.Job) { job.Status, job.CreatedAt = store.Suspended, 2 })
	earlierAttempt := next
	earlierAttempt.Attempt--
	for why, checked := range map[string]store.Job{"another has taken its name": old, "has been restarted": earlierAttempt} {
		for _, change := range []func(*http.Request, store.Job) (any, error){s.stopJob, s.annotateJob} {
			_, err := change(httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"note": "bad"}`)), checked)
			assert.ErrorContains(t, err, why)
		}
	}
	job := read[struct{ Job store.Job }](s, "/api/jobs/default/a").Job
	assert.Equal(t, []any{store.Suspended, ""}, []any{job.Status, job.Note})
}

func TestTheQueueListsSuspendedJobs(t *testing.T) {
	s := newSite(t)
	s.add("paused", func(job *store.Job) { job.Status = store.Suspended })
	assert.Equal(t, "paused", read[struct{ Suspended struct{ Jobs []store.Job } }](s, "/api/queue").Suspended.Jobs[0].Name)
}

func TestTheTableGivesAFailedJobsException(t *testing.T) {
	s := newSite(t)
	const traceback = "Traceback (most recent call last):\n  File \"train.py\", line 3\n    step()\n"
	for name, c := range map[string]struct{ log, cause string }{
		"plain":   {"epoch 1\n" + traceback + "KeyError: 'lr'\n", "KeyError: 'lr'"},
		"chained": {traceback + "KeyError: 1\n\nDuring handling of the above exception:\n" + traceback + "ValueError: 2\n", "ValueError: 2"},
		"ranked":  {"[rank0]: " + strings.ReplaceAll(traceback, "\n", "\n[rank0]: ") + "OSError: full\n[W NCCL] the group was not destroyed\n", "OSError: full"},
		"shell":   {"starting\nsh: trian: not found\n", "sh: trian: not found"},
	} {
		job := s.add(name, func(job *store.Job) {
			job.Status, job.Reason, job.FailedStep = store.Failed, store.ReasonStepFailed, "node-0"
		})
		s.write(s.store.Home.Job(job.ID).Log("node-0"), c.log)
		assert.Equal(t, c.cause, read[struct{ Causes map[string]string }](s, "/api/jobs").Causes["default/"+name])
	}
}

func TestAnImageIsServedOnlyAsWhatItsBytesAre(t *testing.T) {
	s := newSite(t)
	job := s.add("a")
	const png, svg = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", `<svg onload="alert(1)"/>`
	for name, content := range map[string]string{"digits": png, "drawing": svg} {
		file := filepath.Join(job.OutputDir, name)
		s.write(file, content)
		extent := store.Extent{File: file, Size: int64(len(content)), Checksum: crc32.ChecksumIEEE([]byte(content))}
		require.NoError(t, s.store.Update(store.Unsynced, func(tx *store.Tx) error { return tx.AddImages(job, []store.Image{{Name: name, Extent: extent}}) }))
	}
	assert.Equal(t, []string{"digits", "drawing"}, read[struct{ Images []string }](s, "/api/jobs/default/a").Images)
	for name, kind := range map[string]string{"digits": "image/png", "drawing": "application/octet-stream"} {
		id := read[[]store.Image](s, "/api/jobs/default/a/images?name="+name)[0].ID
		assert.Equal(t, kind, s.send(http.MethodGet, fmt.Sprint("/api/jobs/default/a/image?id=", id)).header.Get("Content-Type"))
	}
}
