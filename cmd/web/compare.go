package web

import (
	"errors"
	"net/http"
	"strings"

	"handcar/runner/compare"
	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

// mostCompared bounds the work of one chart.
const mostCompared = 100

func checkCompared(count, fewest int) error {
	if count < fewest || count > mostCompared {
		return spec.Invalid("choose from %d to %d jobs, not %d", fewest, mostCompared, count)
	}
	return nil
}

// idsOf reads names of the form NAMESPACE/NAME.
func idsOf(names []string) []spec.ID {
	ids := make([]spec.ID, len(names))
	for i, qualified := range names {
		ids[i].Namespace, ids[i].Name, _ = strings.Cut(qualified, "/")
	}
	return ids
}

// namedJobs returns the jobs that the parameter `job` names, and apart from them the names that no job has.
func (s *Server) namedJobs(r *http.Request) (jobs []store.Job, missing []spec.ID, err error) {
	ids := idsOf(r.URL.Query()["job"])
	if err := checkCompared(len(ids), 1); err != nil {
		return nil, nil, err
	}
	found, err := askEach(ids, func(id spec.ID) (*store.Job, error) {
		job, err := s.backend.Job(r.Context(), id)
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil
		}
		return &job, err
	})
	for i, job := range found {
		if job == nil {
			missing = append(missing, ids[i])
		} else {
			jobs = append(jobs, *job)
		}
	}
	return jobs, missing, err
}

// reporting is a job, and the names under which it has reported.
type reporting struct {
	Job     store.Job `json:"job"`
	Metrics []string  `json:"metrics"`
	Images  []string  `json:"images"`
}

func (s *Server) reportingOf(r *http.Request, job store.Job) (reporting, error) {
	metrics, metricsErr := s.backend.MetricNames(r.Context(), job)
	images, imagesErr := s.backend.ImageNames(r.Context(), job)
	return reporting{job, metrics, images}, errors.Join(metricsErr, imagesErr)
}

func (s *Server) describeComparison(r *http.Request) (any, error) {
	jobs, missing, err := s.namedJobs(r)
	if err != nil {
		return nil, err
	}
	all, err := askEach(jobs, func(job store.Job) (reporting, error) { return s.reportingOf(r, job) })
	return object{"reporting": all, "missing": missing, "table": results.Of(jobs, r.URL.Query()["group"])}, err
}

// diffJobs compares the first job with each of the others.
func (s *Server) diffJobs(r *http.Request) (any, error) {
	jobs, missing, err := s.namedJobs(r)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, refusal{http.StatusConflict, "job " + missing[0].String() + " has been deleted"}
	}
	return askEach(jobs[1:], func(other store.Job) (compare.Report, error) { return s.backend.Compare(r.Context(), jobs[0], other) })
}
