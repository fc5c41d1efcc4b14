package store

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json" // several times quicker, and decoding is most of a long listing

	"handcar/spec"
)

// Filter selects jobs. A field left empty selects all.
type Filter struct {
	Namespace string
	Name      string
	Statuses  []Status
	// Runtime and Class are those that the job resolved at submit.
	Runtime string
	Class   string
	Labels  map[string]string
	// InSlurm selects the jobs that Slurm has.
	InSlurm bool
	// Search is plain text to find in a job's name, its NAMESPACE/NAME, its command or a label's KEY=VALUE.
	// The case of ASCII letters does not matter.
	Search string

	// SortBy orders the jobs by this metric's last value, lowest first unless Descending. Those with no
	// finite value come last either way. Ties, and all jobs without SortBy, go newest first.
	SortBy     string
	Descending bool
	// InQueueOrder puts them as admission does, in place of that: highest priority first, then oldest.
	InQueueOrder bool
	Offset       int
	Limit        int

	serial int64
}

func (f Filter) where() (string, []any) {
	terms, args := []string{"TRUE"}, []any{}
	add := func(term string, values ...any) {
		terms, args = append(terms, term), append(args, values...)
	}
	for _, equal := range [][2]string{
		{"jobs.namespace", f.Namespace}, {"jobs.name", f.Name}, {"runtime.name", f.Runtime}, {"runtime.class", f.Class},
	} {
		if equal[1] != "" {
			add(equal[0]+" = ?", equal[1])
		}
	}
	if f.serial != 0 {
		add("jobs.id = ?", f.serial)
	}
	if len(f.Statuses) > 0 {
		statuses := make([]any, len(f.Statuses))
		for i, status := range f.Statuses {
			statuses[i] = status
		}
		add("jobs.status IN (?"+strings.Repeat(", ?", len(statuses)-1)+")", statuses...)
	}
	if f.InSlurm {
		add("jobs.status IN (?, ?, ?) AND "+isInSlurm, Queued, Preparing, Running)
	}
	for key, value := range f.Labels {
		add("jobs.id IN (SELECT job_id FROM labels WHERE key = ? AND value = ?)", key, value)
	}
	// Without the slash, a word such as "default" would find nearly every job.
	if found := "SELECT job_id FROM searchable WHERE instr(text, lower(?))"; strings.Contains(f.Search, "/") {
		add("jobs.id IN ("+found+" UNION ALL SELECT id FROM jobs WHERE instr(namespace || '/' || name, lower(?)))", f.Search, f.Search)
	} else if f.Search != "" {
		add("jobs.id IN ("+found+")", f.Search)
	}
	return strings.Join(terms, " AND "), args
}

func (f Filter) order() (string, []any) {
	if f.InQueueOrder {
		return "priority DESC, jobs.id", nil
	}
	if f.SortBy == "" {
		return "jobs.id DESC", nil
	}
	direction := "ASC"
	if f.Descending {
		direction = "DESC"
	}
	// 9e999 is how SQLite spells infinity.
	return "(SELECT last FROM metrics WHERE job_id = jobs.id AND name = ? AND abs(last) < 9e999) " + direction + " NULLS LAST, jobs.id DESC", []any{f.SortBy}
}

const jobsWithRuntimes = "jobs CROSS JOIN resolved_runtimes AS runtime ON runtime.id = jobs.runtime_id"

// Count returns the number of matching jobs, whatever the filter's offset and limit.
func (r Reader) Count(filter Filter) (count int, err error) {
	where, args := filter.where()
	from := "jobs" // an index alone then gives the count
	if filter.Runtime != "" || filter.Class != "" {
		from = jobsWithRuntimes
	}
	err = r.sql.QueryRow(`SELECT count(*) FROM `+from+` WHERE `+where, args...).Scan(&count)
	return count, err
}

// EachJob visits the matching jobs, in the filter's order. Every job record comes from here.
func (r Reader) EachJob(filter Filter, visit func(Job) error) error {
	where, args := filter.where()
	order, orderArgs := filter.order()
	limit := filter.Limit
	if limit == 0 {
		limit = -1
	}
	return r.each(func(rows *sql.Rows) error {
		job, err := r.scanJob(rows)
		if err != nil {
			return fmt.Errorf("read the record of job %s: %w", job.ID, err)
		}
		return visit(job)
	}, `
		SELECT jobs.id, jobs.namespace, jobs.name, status,
			coalesce(lanes.reason, jobs.reason), coalesce(lanes.message, jobs.message),
			created_at, started_at, finished_at, work_dir, priority, jobs.lane IS NOT NULL,
			runtime.name, runtime.kind, runtime.namespace, runtime.framework, runtime.class,
			steps, detail, control
		FROM `+jobsWithRuntimes+`
		LEFT JOIN lanes USING (lane)
		WHERE `+where+` ORDER BY `+order+` LIMIT ? OFFSET ?`, slices.Concat(args, orderArgs, []any{limit, filter.Offset})...)
}

func (r Reader) scanJob(rows *sql.Rows) (job Job, err error) {
	var steps, detail, control sql.RawBytes
	runtime := &job.Runtime
	if err := rows.Scan(&job.Serial, &job.Namespace, &job.Name, &job.Status, &job.Reason, &job.Message,
		&job.CreatedAt, &job.StartedAt, &job.FinishedAt, &job.WorkDir, &job.Priority, &job.Ready,
		&runtime.Name, &runtime.Kind, &runtime.Namespace, &runtime.Framework, &runtime.Class,
		&steps, &detail, &control); err != nil {
		return job, err
	}
	dir := r.Home.Job(job.ID)
	job.OutputDir = dir.Output()
	if !filepath.IsAbs(job.WorkDir) {
		job.WorkDir = filepath.Join(dir.Code(), job.WorkDir)
	}
	if len(control) > 0 {
		err = json.Unmarshal(control, &job.Control)
	}
	if job.Control != nil {
		job.EndingAs = job.Control.EndAs
	}
	return job, errors.Join(err, json.Unmarshal(steps, &job.Steps), json.Unmarshal(detail, &job.Detail))
}

// Jobs returns the matching jobs, in the filter's order.
func (r Reader) Jobs(filter Filter) ([]Job, error) {
	jobs := []Job{}
	err := r.EachJob(filter, func(job Job) error {
		jobs = append(jobs, job)
		return nil
	})
	return jobs, err
}

// Job returns one job, or ErrNotFound.
func (r Reader) Job(id spec.ID) (Job, error) {
	// An empty half of the identity would match any job.
	if id.Namespace != "" && id.Name != "" {
		jobs, err := r.Jobs(Filter{Namespace: id.Namespace, Name: id.Name})
		if err != nil {
			return Job{}, err
		}
		if len(jobs) == 1 {
			return jobs[0], nil
		}
	}
	return Job{}, fmt.Errorf("job %q %w in namespace %q", id.Name, ErrNotFound, id.Namespace)
}

// Submission is what a job was submitted as, in JSON and less credentials.
type Submission struct {
	Spec     json.RawMessage `json:"spec"`
	Manifest json.RawMessage `json:"manifest"`
	Runtime  json.RawMessage `json:"runtime"`
}

// Submission returns what the job was submitted as.
func (r Reader) Submission(job Job) (s Submission, err error) {
	err = r.sql.QueryRow(`
		SELECT spec, manifest, body FROM submissions
		JOIN jobs ON jobs.id = job_id JOIN resolved_runtimes ON resolved_runtimes.id = runtime_id
		WHERE job_id = ?`, job.Serial).Scan((*[]byte)(&s.Spec), (*[]byte)(&s.Manifest), (*[]byte)(&s.Runtime))
	return s, err
}
