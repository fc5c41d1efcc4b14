package web

import (
	"errors"
	"math"
	"net/http"
	"os"
	"strings"

	"handcar/runner"
	"handcar/runner/compare"
	"handcar/runner/prepare"
	"handcar/spec"
	"handcar/store"
)

const pageSize = 50

func idOf(r *http.Request) spec.ID {
	return spec.ID{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func (s *Server) job(r *http.Request) (store.Job, error) { return s.backend.Job(r.Context(), idOf(r)) }

// mostCompared is the number of colours that can be told apart.
const mostCompared = 8

// namedJobs returns those that the parameter `job` names, each as NAMESPACE/NAME.
func (s *Server) namedJobs(r *http.Request, fewest int) (jobs []store.Job, err error) {
	names := r.URL.Query()["job"]
	if len(names) < fewest || len(names) > mostCompared {
		return nil, spec.Invalid("choose from %d to %d jobs, not %d", fewest, mostCompared, len(names))
	}
	for _, qualified := range names {
		namespace, name, _ := strings.Cut(qualified, "/")
		job, err := s.backend.Job(r.Context(), spec.ID{Namespace: namespace, Name: name})
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func filterOf(r *http.Request) (store.Filter, error) {
	query := r.URL.Query()
	filter := store.Filter{
		Namespace: query.Get("namespace"), Search: query.Get("search"), Labels: map[string]string{},
		SortBy: query.Get("sort"), Descending: query.Get("order") == "descending", Limit: pageSize,
	}
	for name := range strings.FieldsFuncSeq(query.Get("status"), func(r rune) bool { return r == ',' }) {
		status, err := store.ParseStatus(name)
		if err != nil {
			return filter, err
		}
		filter.Statuses = append(filter.Statuses, status)
	}
	if label := query.Get("label"); label != "" {
		key, value, found := strings.Cut(label, "=")
		if !found {
			return filter, spec.Invalid("the label %q has no value; write KEY=VALUE", label)
		}
		filter.Labels[key] = value
	}
	offset, err := number(r, "offset", 0, 0, math.MaxInt32)
	filter.Offset = int(offset)
	return filter, err
}

func (s *Server) listJobs(r *http.Request) (any, error) {
	filter, err := filterOf(r)
	if err != nil {
		return nil, err
	}
	jobs, listErr := runner.Jobs(r.Context(), s.backend, filter)
	total, countErr := s.backend.Count(r.Context(), filter)
	return object{"jobs": jobs, "total": total, "pageSize": pageSize}, errors.Join(listErr, countErr)
}

func (s *Server) describeJob(r *http.Request) (any, error) {
	job, err := s.job(r)
	if err != nil {
		return nil, err
	}
	events, eventsErr := s.backend.Events(r.Context(), job)
	metrics, metricsErr := s.backend.MetricNames(r.Context(), job)
	sweep, sweepErr := s.backend.SweepOf(r.Context(), job)
	answer := object{"job": job, "events": events, "metrics": metrics, "sweep": sweep, "defaultStep": runner.DefaultStep(job)}
	if job.Status == store.Failed && job.FailedStep != "" {
		answer["lastLines"] = runner.LastLines(r.Context(), s.backend, job.ID, job.FailedStep, 8)
	}
	return answer, errors.Join(eventsErr, metricsErr, sweepErr)
}

// diffJobs compares the first job with each of the others.
func (s *Server) diffJobs(r *http.Request) (any, error) {
	jobs, err := s.namedJobs(r, 2)
	if err != nil {
		return nil, err
	}
	var reports []compare.Report
	for _, other := range jobs[1:] {
		report, err := s.backend.Compare(r.Context(), jobs[0], other)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}

func (s *Server) stopJob(r *http.Request) (any, error) {
	return object{}, s.backend.Halt(r.Context(), []spec.ID{idOf(r)}, store.Stopped, nil)
}

// rerunJob gives a rerun the credentials of the shell that started the page.
func (s *Server) rerunJob(r *http.Request) (any, error) {
	parent, err := s.job(r)
	if err != nil {
		return nil, err
	}
	return s.backend.Rerun(r.Context(), prepare.Rerun{Parent: parent}, os.Environ())
}
