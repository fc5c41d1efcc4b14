package web

import (
	"context"
	"math"
	"net/http"
	"os"
	"slices"

	"handcar/runner/chart"
	"handcar/runner/sweep"
	"handcar/spec"
	"handcar/store"
)

func (s *Server) listSweeps(r *http.Request) (any, error) {
	return sweep.List(r.Context(), s.backend, "")
}

// rankSweep answers with one page of the ranking and the records of the trials on it, and with plots of all trials.
func (s *Server) rankSweep(r *http.Request) (any, error) {
	offset, err := number(r, "offset", 0, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	ranking, err := sweep.Rank(r.Context(), s.backend, idOf(r), r.URL.Query().Get("use"))
	if err != nil {
		return nil, err
	}
	total := len(ranking.Trials)
	ranked := slices.DeleteFunc(slices.Clone(ranking.Trials), func(trial sweep.Trial) bool { return trial.Rank == nil })
	ranked = ranked[:min(len(ranked), mostPlotted)]
	ranking.Trials = ranking.Trials[min(total, int(offset)):min(total, int(offset)+pageSize)]
	jobs := []store.Job{}
	for _, trial := range ranking.Trials {
		jobs = append(jobs, trial.Job)
	}
	options := chart.Options{Outliers: r.URL.Query().Get("outliers") != ""}
	return object{
		"ranking": ranking, "jobs": jobs, "causes": s.causes(r, jobs), "total": total, "pageSize": pageSize,
		"ranked": ranked, "scatters": scatters(ranking.Parameters, ranked, options),
	}, nil
}

// mostPlotted is the number of trials, best first, that get a dot.
const mostPlotted = 1000

type scatter struct {
	Parameter string `json:"parameter"`
	chart.Scatter
}

func scatters(parameters []spec.Parameter, ranked []sweep.Trial, options chart.Options) []scatter {
	all := []scatter{}
	if len(ranked) < 2 {
		return all
	}
	for _, parameter := range parameters {
		dots := make([]chart.Dot, len(ranked))
		for i, trial := range ranked {
			dots[i] = chart.Dot{Setting: trial.Parameters[parameter.Name], Value: float64(*trial.Value)}
		}
		all = append(all, scatter{parameter.Name, chart.LayScatter(dots, options)})
	}
	return all
}

// aboutSweep is asJSON for a change to the sweep that the path names, if it is still the one that the page showed.
func (s *Server) aboutSweep(change func(context.Context, spec.ID) (any, error)) handler {
	return asJSON(func(r *http.Request) (any, error) {
		stored, err := s.backend.Sweep(r.Context(), idOf(r))
		if err != nil {
			return nil, err
		}
		if err := checkCreated(r, "sweep", stored.CreatedAt); err != nil {
			return nil, err
		}
		// Closing the tab does not leave the change half made.
		return change(context.WithoutCancel(r.Context()), stored.ID)
	})
}

func (s *Server) stopSweep(ctx context.Context, id spec.ID) (any, error) {
	return sweep.Stop(ctx, s.backend, id, nil)
}

func (s *Server) rerunSweep(ctx context.Context, id spec.ID) (any, error) {
	return sweep.Retry(ctx, s.backend, id, os.Environ(), store.Failed)
}
