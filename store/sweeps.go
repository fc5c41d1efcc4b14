package store

import (
	"encoding/json"
	"fmt"
	"slices"

	"handcar/spec"
)

// Sweep is a search as it was submitted. It lasts as long as any of its trials does.
type Sweep struct {
	spec.Sweep
	CreatedAt Time   `json:"createdAt"`
	Shared    Shared `json:"-"`
	Progress
	// Changes is above 0 until the sweep's controller has dealt with all that has happened, and no trial is queued or active.
	Changes int64 `json:"-"`
	serial  int64
}

// Progress is how far a sweep has come.
type Progress struct {
	// ToCome counts the trials that are yet to be submitted. They have the highest numbers.
	ToCome int `json:"trialsToCome,omitempty"`
	// BudgetEnd is when the time budget runs out.
	BudgetEnd Time `json:"budgetEnd,omitempty"`
	// Ended says why the sweep submits no more trials. Failed is set if that is an error.
	Ended  string `json:"ended,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Insisted is set once the user has gone on after such an error, which is then not looked for again.
	Insisted bool `json:"insisted,omitempty"`
}

// Growing reports whether more trials will be submitted.
func (s Sweep) Growing() bool { return s.ToCome > 0 && s.Ended == "" }

// Checked reports whether an error can end the sweep.
func (s Sweep) Checked() bool { return s.Ended == "" && !s.Insisted }

// SilentTrial returns a trial that has completed without reporting the objective, as long as no other has reported it either.
func (s Sweep) SilentTrial(trials []Trial) *Trial {
	i := slices.IndexFunc(trials, func(t Trial) bool { return t.Status == Complete })
	if i < 0 || s.Objective.Metric == "" || !s.Checked() || slices.ContainsFunc(trials, Trial.HasReported) {
		return nil
	}
	return &trials[i]
}

// Shared is the environment and the files that all of a sweep's trials get.
type Shared struct {
	Provenance
	// FirstTrial names the trial that was sent ahead to find them. Settled is set once one has found them all.
	FirstTrial string `json:"scout,omitempty"`
	Settled    bool   `json:"settled,omitempty"`
	// Reported is set once a trial has reported the objective.
	Reported bool `json:"reported,omitempty"`
	// Stops counts how often the whole sweep was stopped.
	Stops int `json:"stops,omitempty"`
}

// Trial is the job that stands for one set of a sweep's values, and what it has reported of the objective.
type Trial struct {
	// Number counts from 1.
	Number     int               `json:"number"`
	Name       string            `json:"name"`
	Status     Status            `json:"status"`
	Parameters map[string]string `json:"parameters"`
	// StoppedEarly tells a trial that its sweep found hopeless from one that was stopped otherwise.
	StoppedEarly bool `json:"stoppedEarly,omitempty"`
	// Point is nil for a trial that was imported, or that an earlier release submitted.
	Point spec.Point `json:"-"`
	// Doubt says why the objective must not be ranked, as when its name fits two series.
	Doubt    string `json:"doubt,omitempty"`
	HasValue bool   `json:"-"`
	Last     Value  `json:"-"`
	Bounds   `json:"-"`
	unit     string
}

// HasReported reports whether the trial has reported anything as the objective.
func (t Trial) HasReported() bool { return t.HasValue || t.Doubt != "" }

// asJSON scans a column of JSON into its target.
type asJSON struct{ target any }

func (a asJSON) Scan(column any) error { return json.Unmarshal([]byte(column.(string)), a.target) }

func (r Reader) sweeps(where string, args ...any) ([]Sweep, error) {
	return collect(r, func(s *Sweep) []any {
		return []any{&s.serial, &s.CreatedAt, asJSON{&s.Sweep}, asJSON{&s.Shared}, asJSON{&s.Progress}, &s.Changes}
	}, `SELECT id, created_at, definition, shared, progress, changes FROM sweeps WHERE `+where+` ORDER BY id DESC`, args...)
}

// Sweeps returns the sweeps of a namespace, or with "" of all, newest first.
func (r Reader) Sweeps(namespace string) ([]Sweep, error) {
	return r.sweeps(`? IN ('', namespace)`, namespace)
}

// ChangedSweeps returns the sweeps that need a controller.
func (r Reader) ChangedSweeps() ([]spec.ID, error) {
	return collect(r, idFields, `SELECT namespace, name FROM sweeps WHERE changes > 0`)
}

// Sweep returns one sweep, or ErrNotFound.
func (r Reader) Sweep(id spec.ID) (Sweep, error) {
	found, err := r.sweeps(`namespace = ? AND name = ?`, id.Namespace, id.Name)
	if err != nil {
		return Sweep{}, err
	}
	if len(found) == 0 {
		return Sweep{}, fmt.Errorf("sweep %q %w in namespace %q", id.Name, ErrNotFound, id.Namespace)
	}
	return found[0], nil
}

// SweepOf returns the sweep that the job is or was a trial of, or nil.
func (r Reader) SweepOf(job Job) (*Sweep, error) {
	if job.Labels[spec.SweepLabel] == "" {
		return nil, nil
	}
	found, err := r.sweeps(`id = (SELECT sweep_id FROM trials WHERE job_id = ?)`, job.Serial)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Trials returns the job that stands for each of the sweep's trials, by number.
func (r Reader) Trials(sweep Sweep) ([]Trial, error) {
	trials, err := collect(r, func(t *Trial) []any {
		return []any{&t.Number, &t.Name, &t.Status, &t.StoppedEarly, asJSON{&t.Parameters}, asJSON{&t.Point}, &t.Doubt, &t.unit, &t.HasValue, &t.Last, &t.Lowest, &t.Highest}
	}, `
		SELECT number, jobs.name, status, reason = ?3, parameters, point,
			coalesce((SELECT value FROM json_each(detail, '$.metricDoubts') WHERE key = ?2), ''),
			coalesce((SELECT value FROM json_each(detail, '$.metricUnits') WHERE key = ?2), ''),
			metrics.name IS NOT NULL, last, lowest, highest
		FROM (SELECT max(job_id) AS id, number, parameters, point FROM trials WHERE sweep_id = ?1 GROUP BY number)
		JOIN jobs USING (id) LEFT JOIN metrics ON job_id = id AND metrics.name = ?2
		ORDER BY number`, sweep.serial, sweep.Objective.Metric, ReasonStoppedEarly)
	// 900 MB is not more than 1.2 GB.
	first := slices.IndexFunc(trials, func(t Trial) bool { return t.unit != "" && t.Status == Complete })
	for i, t := range trials {
		if first >= 0 && t.Doubt == "" && t.unit != "" && t.unit != trials[first].unit {
			trials[i].Doubt = fmt.Sprintf("%q was printed in %s, but by %s in %s; print it in one unit", sweep.Objective.Metric, t.unit, trials[first].Name, trials[first].unit)
		}
	}
	return trials, err
}

// AddSweep records a sweep, whose name the caller has found free and whose trials it adds next.
func (tx *Tx) AddSweep(definition spec.Sweep) (Sweep, error) {
	text, err := json.Marshal(definition)
	if err == nil {
		_, err = tx.exec(`INSERT INTO sweeps (namespace, name, created_at, definition, shared) VALUES (?, ?, ?, ?, '{}')`,
			definition.Namespace, definition.Name, tx.Now, string(text))
	}
	if err != nil {
		return Sweep{}, err
	}
	return tx.Sweep(definition.ID)
}

// SaveShared writes back what the sweep's trials share.
func (tx *Tx) SaveShared(sweep Sweep) error {
	text, err := json.Marshal(sweep.Shared)
	if err == nil {
		_, err = tx.exec(`UPDATE sweeps SET shared = ?1 WHERE id = ?2 AND shared != ?1`, string(text), sweep.serial)
	}
	return err
}

// SaveSweep writes back all of a sweep that was read in this transaction, and calls for its controller.
func (tx *Tx) SaveSweep(sweep Sweep) error {
	definition, err := json.Marshal(sweep.Sweep)
	if err != nil {
		return err
	}
	progress, err := json.Marshal(sweep.Progress)
	if err != nil {
		return err
	}
	if _, err := tx.exec(`UPDATE sweeps SET definition = ?, progress = ?, changes = changes + 1 WHERE id = ?`, string(definition), string(progress), sweep.serial); err != nil {
		return err
	}
	if err := tx.SaveShared(sweep); err != nil {
		return err
	}
	return tx.backUpSweep(sweep)
}

// ClearChanges lets the sweep do without a controller, unless it has changed since it was read. It reports which.
func (tx *Tx) ClearChanges(sweep Sweep) (cleared bool, err error) {
	rows, err := tx.exec(`UPDATE sweeps SET changes = 0 WHERE id = ? AND changes = ?`, sweep.serial, sweep.Changes)
	if err != nil {
		return false, err
	}
	return rows > 0, tx.backUpSweep(sweep)
}

// backUpSweep renews the backup of the newest trial, since a repair takes the newest copy of the sweep's row.
func (tx *Tx) backUpSweep(sweep Sweep) error {
	newest, err := collect(tx.Reader, idFields, `SELECT namespace, name FROM jobs WHERE id = (SELECT max(job_id) FROM trials WHERE sweep_id = ?)`, sweep.serial)
	for _, id := range newest {
		tx.changed.addJob(id)
	}
	return err
}

// AddTrial makes the job a trial of the sweep. Its parameters are those that its record shows.
func (tx *Tx) AddTrial(sweep Sweep, job Job, number int, at spec.Point) error {
	values := map[string]string{}
	for _, p := range sweep.Parameters {
		values[p.Name] = job.Env[p.Variable()]
	}
	parameters, err := json.Marshal(values)
	if err != nil {
		return err
	}
	point, err := json.Marshal(at)
	if err != nil {
		return err
	}
	_, err = tx.exec(`INSERT INTO trials VALUES (?, ?, ?, ?, ?)`, job.Serial, sweep.serial, number, string(parameters), string(point))
	return err
}

// ReplaceTrial makes next stand for the trial that job stands for, and reports whether there is one.
func (tx *Tx) ReplaceTrial(job, next Job) (bool, error) {
	added, err := tx.exec(`
		INSERT INTO trials SELECT ?, sweep_id, number, parameters, point FROM trials AS old
		WHERE job_id = ? AND job_id = (SELECT max(job_id) FROM trials WHERE sweep_id = old.sweep_id AND number = old.number)`,
		next.Serial, job.Serial)
	return added > 0, err
}

// Unlabel takes the sweep's label off a job that is no trial.
func (tx *Tx) Unlabel(job Job) error {
	delete(job.Labels, spec.SweepLabel)
	if _, err := tx.exec(`DELETE FROM labels WHERE job_id = ? AND key = ?`, job.Serial, spec.SweepLabel); err != nil {
		return err
	}
	return tx.Save(job)
}

// ActiveTrials counts the sweep's jobs that a supervisor has.
func (r Reader) ActiveTrials(sweep Sweep) (count int, err error) {
	err = r.sql.QueryRow(`SELECT count(*) FROM jobs CROSS JOIN trials ON job_id = id WHERE status IN (?, ?, ?) AND sweep_id = ? AND (status != ? OR lane IS NULL AND `+isInSlurm+`)`,
		Queued, Preparing, Running, sweep.serial, Queued).Scan(&count)
	return count, err
}
