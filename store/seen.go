package store

import "handcar/spec"

// Seen is the job, and the attempt, that a user had in view. A name alone may have passed to another since.
type Seen struct {
	spec.ID
	CreatedAt Time
	Attempt   int
}

// Seen counts a queued job as the attempt that it waits for.
func (j *Job) Seen() Seen {
	seen := Seen{j.ID, j.CreatedAt, j.Attempt}
	if j.Status == Queued {
		seen.Attempt++
	}
	return seen
}

// Check refuses a job that is not the one that was seen. A nil Seen accepts any.
func (s *Seen) Check(job Job) error {
	switch {
	case s == nil || *s == job.Seen():
		return nil
	case s.CreatedAt != job.CreatedAt:
		return spec.Invalid("job %s has been deleted, and another has taken its name", job.Name)
	}
	return spec.Invalid("job %s has been restarted or ended since it was shown; it is now %s", job.Name, job.Status)
}
