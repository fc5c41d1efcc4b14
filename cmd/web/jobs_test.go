package web

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

type jobPage struct {
	Jobs  []store.Job
	Total int
}

func TestTheTableIsTheListFilteredSortedAndPaged(t *testing.T) {
	s := newSite(t)
	for i := range pageSize + 2 {
		s.report(s.add(fmt.Sprint("job-", i)), "loss", float64((i+1)%7), float64((i+10)%(pageSize+2)))
	}
	s.add("odd", func(job *store.Job) {
		job.Namespace, job.Status, job.Labels = "team", store.Failed, map[string]string{"data": "v2"}
	})
	listed, err := s.store.Jobs(store.Filter{Limit: pageSize})
	require.NoError(t, err)
	assert.Equal(t, jobPage{withoutSerials(listed), pageSize + 3}, read[jobPage](s, "/api/jobs"))

	for query, want := range map[string]struct {
		first string
		total int
	}{
		"search=JOB-4": {"job-49", 11}, "search=team/od": {"odd", 1}, "status=failed,stopped": {"odd", 1}, "namespace=default": {"job-51", 52}, "label=data%3Dv2": {"odd", 1},
		"sort=loss": {"job-42", 53}, "sort=loss&order=descending": {"job-41", 53}, "offset=50": {"job-2", 53},
	} {
		page := read[jobPage](s, "/api/jobs?"+query)
		assert.Equal(t, want.first, page.Jobs[0].Name, query)
		assert.Equal(t, want.total, page.Total, query)
	}
}

func withoutSerials(jobs []store.Job) []store.Job {
	for i := range jobs {
		jobs[i].Serial = 0
	}
	return jobs
}

func TestAFailureSaysWhatWasWrong(t *testing.T) {
	s := newSite(t)
	s.add("a")
	for path, want := range map[string]reply{
		"/api/jobs?status=done":                    {status: 400, body: `"done" is not a status`},
		"/api/jobs?label=data":                     {status: 400, body: "write KEY=VALUE"},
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
		"beside":  {job.OutputDir + "-beside/file", http.StatusForbidden},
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

func TestTheQueueListsSuspendedJobs(t *testing.T) {
	s := newSite(t)
	s.add("paused", func(job *store.Job) { job.Status = store.Suspended })
	assert.Equal(t, "paused", read[struct{ Suspended jobPage }](s, "/api/queue").Suspended.Jobs[0].Name)
}
