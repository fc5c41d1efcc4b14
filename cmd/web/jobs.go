package web

import (
	"math"
	"net/http"
	"regexp"
	"strings"

	"handcar/runner/results"
	"handcar/spec"
	"handcar/store"
)

const pageSize = 50

// terms splits what was typed in one field, such as "lr < 0.01, layers=64 64", before each name that an operator follows.
func terms(text string) []string {
	separated := regexp.MustCompile(`[\s,]+([^\s,=<>!]+\s*[=<>!])`).ReplaceAllString(strings.Trim(text, ", "), "\n$1")
	return strings.FieldsFunc(separated, func(r rune) bool { return r == '\n' })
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
	for _, label := range terms(strings.Join(query["label"], " ")) {
		key, value, found := strings.Cut(label, "=")
		if !found {
			return filter, spec.Invalid("the label %q has no value; write KEY=VALUE", label)
		}
		if earlier, given := filter.Labels[key]; given && earlier != value {
			return filter, spec.Invalid("no job has both %s=%s and %s", key, earlier, label)
		}
		filter.Labels[key] = value
	}
	offset, err := number(r, "offset", 0, 0, math.MaxInt32)
	filter.Offset = int(offset)
	return filter, err
}

// listJobs answers with one page of the results table.
func (s *Server) listJobs(r *http.Request) (any, error) {
	filter, err := filterOf(r)
	if err != nil {
		return nil, err
	}
	values := r.URL.Query()
	table, err := s.backend.Table(r.Context(), results.Query{
		Filter: filter, Project: values.Get("project"), Where: terms(values.Get("where")),
		GroupOver: values["group"], Columns: values["column"], Names: true,
	})
	var jobs []store.Job
	for _, row := range table.Rows {
		jobs = append(jobs, *row.Job)
	}
	return object{"table": table, "causes": s.causes(r, jobs), "pageSize": pageSize}, err
}

// measureJobs gives sizes on disk, by NAMESPACE/NAME. It is apart from the table, since it walks the jobs' folders.
func (s *Server) measureJobs(r *http.Request) (any, error) {
	jobs, _, err := s.namedJobs(r)
	if err != nil {
		return nil, err
	}
	tables, err := askEach(jobs, func(job store.Job) (results.Table, error) {
		return s.backend.Table(r.Context(), results.Query{Filter: store.Filter{Namespace: job.Namespace, Name: job.Name}, Sizes: true})
	})
	sizes := map[string]*int64{}
	for _, table := range tables {
		for _, row := range table.Rows {
			sizes[row.Job.String()] = row.Bytes
		}
	}
	return sizes, err
}
