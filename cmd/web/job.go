package web

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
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
// A queued job counts as the attempt that it waits for.
func (s *Server) job(r *http.Request) (store.Job, error) {
	job, err := s.backend.Job(r.Context(), idOf(r))
	if err != nil {
		return job, err
	}
	if err := checkCreated(r, "job", job.CreatedAt); err != nil {
		return job, err
	}
	attempt := job.Attempt
	if job.Status == store.Queued {
		attempt++
	}
	if shown := r.URL.Query().Get("attempt"); shown != "" && shown != strconv.Itoa(attempt) {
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
		"defaultStep": runner.DefaultStep(job), "lastLines": s.lastWords(r, job, 8),
	}, errors.Join(reportedErr, eventsErr, sweepErr)
}

// lastWords is the end of the log of the step that failed, if one did.
func (s *Server) lastWords(r *http.Request, job store.Job, lines int) []string {
	if job.Status != store.Failed || job.FailedStep == "" {
		return nil
	}
	return runner.LastLines(r.Context(), s.backend, job.ID, job.FailedStep, lines)
}

// lastLines gives, by NAMESPACE/NAME, the last line of each job whose record says only how its program exited.
func (s *Server) lastLines(r *http.Request, jobs []store.Job) map[string]string {
	lines := map[string]string{}
	for _, job := range jobs {
		if job.Reason == store.ReasonStepFailed {
			for _, line := range s.lastWords(r, job, 1) {
				lines[job.ID.String()] = line
			}
		}
	}
	return lines
}

func (s *Server) describeContents(r *http.Request, job store.Job) (any, error) {
	return s.backend.Contents(r.Context(), job)
}

func (s *Server) stopJob(r *http.Request, job store.Job) (any, error) {
	return object{}, s.backend.Halt(r.Context(), []spec.ID{job.ID}, store.Stopped, nil)
}

// rerunJob gives a rerun the credentials of the shell that started the page.
func (s *Server) rerunJob(r *http.Request, job store.Job) (any, error) {
	return s.backend.Rerun(r.Context(), prepare.Rerun{Parent: job}, os.Environ())
}
