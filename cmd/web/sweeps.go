package web

import (
	"math"
	"net/http"
	"os"

	"handcar/runner/sweep"
	"handcar/store"
)

func (s *Server) listSweeps(r *http.Request) (any, error) {
	return sweep.List(r.Context(), s.backend, "")
}

// rankSweep answers with one page of the ranking, and the records of the trials on it.
func (s *Server) rankSweep(r *http.Request) (any, error) {
	offset, err := number(r, "offset", 0, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	ranking, err := sweep.Rank(r.Context(), s.backend, idOf(r), r.URL.Query().Get("use"))
	total := len(ranking.Trials)
	ranking.Trials = ranking.Trials[min(total, int(offset)):min(total, int(offset)+pageSize)]
	jobs := []store.Job{}
	for _, trial := range ranking.Trials {
		jobs = append(jobs, trial.Job)
	}
	return object{"ranking": ranking, "jobs": jobs, "total": total, "pageSize": pageSize}, err
}

func (s *Server) stopSweep(r *http.Request) (any, error) {
	return sweep.Stop(r.Context(), s.backend, idOf(r), nil)
}

func (s *Server) rerunSweep(r *http.Request) (any, error) {
	return sweep.Retry(r.Context(), s.backend, idOf(r), os.Environ(), store.Failed)
}
