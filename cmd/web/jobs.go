package web

import (
	"errors"
	"math"
	"net/http"
	"strings"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

const pageSize = 50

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
	return object{"jobs": jobs, "lastLines": s.lastLines(r, jobs), "total": total, "pageSize": pageSize}, errors.Join(listErr, countErr)
}
