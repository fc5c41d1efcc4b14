package store

// Event is one entry in a job's history.
type Event struct {
	Time Time `json:"time"`
	// Status is the one that the job entered, if it changed.
	Status  Status `json:"status,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// AddEvent appends to the job's history; an event with no time happens now.
func (tx *Tx) AddEvent(job Job, event Event) error {
	tx.changed.addJob(job.ID)
	if event.Time == 0 {
		event.Time = tx.Now
	}
	_, err := tx.exec(`
		INSERT INTO events SELECT ?1, coalesce(max(position), 0) + 1, ?2, ?3, ?4, ?5 FROM events WHERE job_id = ?1`,
		job.Serial, event.Time, event.Status, event.Reason, event.Message)
	return err
}

// Events returns the job's history, oldest first.
func (r Reader) Events(job Job) ([]Event, error) {
	return collect(r, func(e *Event) []any { return []any{&e.Time, &e.Status, &e.Reason, &e.Message} },
		`SELECT time, status, reason, message FROM events WHERE job_id = ? ORDER BY position`, job.Serial)
}
