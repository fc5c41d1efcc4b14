package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"handcar/runner"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/store"
)

func idOf(r *http.Request) spec.ID {
	return spec.ID{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

// checkCreated refuses a request that the page made for something else of this name, since deleted.
func checkCreated(r *http.Request, kind string, createdAt store.Time) error {
	text := r.URL.Query().Get("created")
	if asked, err := time.Parse(time.RFC3339, text); text != "" && (err != nil || !asked.Equal(createdAt.Time())) {
		return refusal{http.StatusConflict, fmt.Sprintf("%s %s has been deleted, and another has taken its name", kind, idOf(r).Name)}
	}
	return nil
}

// job returns the job that the path names, if it is still the one and at the attempt that the page showed.
// A change must check that again as it is made.
func (s *Server) job(r *http.Request) (store.Job, error) {
	job, err := s.backend.Job(r.Context(), idOf(r))
	if err != nil {
		return job, err
	}
	if err := checkCreated(r, "job", job.CreatedAt); err != nil {
		return job, err
	}
	if shown := r.URL.Query().Get("attempt"); shown != "" && shown != strconv.Itoa(job.Seen().Attempt) {
		return job, refusal{http.StatusConflict, fmt.Sprintf("job %s has been restarted or ended since the page showed it; it is now %s", job.Name, job.Status)}
	}
	return job, nil
}

// aboutJob is asJSON for an answer about the job that the path names.
func (s *Server) aboutJob(answer func(*http.Request, store.Job) (any, error)) handler {
	return asJSON(func(r *http.Request) (any, error) {
		job, err := s.job(r)
		if err != nil {
			return nil, err
		}
		return answer(r, job)
	})
}

func (s *Server) describeJob(r *http.Request, job store.Job) (any, error) {
	reported, reportedErr := s.reportingOf(r, job)
	events, eventsErr := s.backend.Events(r.Context(), job)
	sweep, sweepErr := s.backend.SweepOf(r.Context(), job)
	return object{
		"job": job, "metrics": reported.Metrics, "images": reported.Images, "events": events, "sweep": sweep,
		"defaultStep": runner.DefaultStep(job), "lastLines": s.lastLines(r, job, 8),
	}, errors.Join(reportedErr, eventsErr, sweepErr)
}

// lastLines is the end of the log of the step that failed, if one did.
func (s *Server) lastLines(r *http.Request, job store.Job, lines int) []string {
	if job.Status != store.Failed || job.FailedStep == "" {
		return nil
	}
	return runner.LastLines(r.Context(), s.backend, job.ID, job.FailedStep, lines)
}

// causes gives, by NAMESPACE/NAME, a line from the log of each job whose record says only how its program exited.
func (s *Server) causes(r *http.Request, jobs []store.Job) map[string]string {
	failed := slices.DeleteFunc(slices.Clone(jobs), func(job store.Job) bool { return job.Reason != store.ReasonStepFailed })
	logs, _ := askEach(failed, func(job store.Job) ([]string, error) { return s.lastLines(r, job, 200), nil })
	causes := map[string]string{}
	for i, job := range failed {
		causes[job.String()] = causeIn(logs[i])
	}
	return causes
}

// causeIn finds the exception of the last Python traceback, which warnings may follow, or else takes the last line.
func causeIn(lines []string) (cause string) {
	var prefix string
	var inTraceback, found bool
	for _, line := range lines {
		// PyTorch begins each line of a traceback with the rank.
		if before, opens := strings.CutSuffix(line, "Traceback (most recent call last):"); opens {
			prefix, inTraceback = before, true
		} else if text, own := strings.CutPrefix(line, prefix); inTraceback && own && !strings.HasPrefix(text, " ") {
			cause, inTraceback, found = text, false, true
		} else if !found {
			cause = line
		}
	}
	return cause
}

func (s *Server) describeContents(r *http.Request, job store.Job) (any, error) {
	return s.backend.Contents(r.Context(), job)
}

func (s *Server) stopJob(r *http.Request, job store.Job) (any, error) {
	return object{}, s.backend.StopSeen(r.Context(), job.Seen())
}

// rerunJob gives a rerun the credentials of the shell that started the page.
func (s *Server) rerunJob(r *http.Request, job store.Job) (any, error) {
	return s.backend.Rerun(r.Context(), prepare.Rerun{Parent: job}, os.Environ())
}

func (s *Server) annotateJob(r *http.Request, job store.Job) (any, error) {
	var change store.Annotation
	if err := json.NewDecoder(io.LimitReader(r.Body, 1<<20)).Decode(&change); err != nil {
		return nil, spec.Invalid("the labels and note cannot be read, or exceed 1 MiB: %v", err)
	}
	change.Seen = new(job.Seen())
	return object{}, s.backend.Annotate(r.Context(), job.ID, change)
}
