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
	for _, id := range ids {
		switch job, err := s.backend.Job(r.Context(), id); {
		case errors.Is(err, store.ErrNotFound):
			missing = append(missing, id)
		case err != nil:
			return nil, nil, err
		default:
			jobs = append(jobs, job)
		}
	}
	return jobs, missing, nil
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
	all := make([]reporting, len(jobs))
	for i, job := range jobs {
		if all[i], err = s.reportingOf(r, job); err != nil {
			return nil, err
		}
	}
	return object{"reporting": all, "missing": missing, "table": results.Of(jobs, r.URL.Query()["group"])}, nil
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
	reports := []compare.Report{}
	for _, other := range jobs[1:] {
		report, err := s.backend.Compare(r.Context(), jobs[0], other)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}
