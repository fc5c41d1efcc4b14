package scrub

import (
	"os"
	"sync"

	"handcar/spec/secret"
	"handcar/store"
)

// For returns what masks a job's own words, wherever Handcar quotes or records them. It learns the job's
// credentials at its first use, so a job that is never quoted pays nothing.
func For(home store.Home, job store.Job) secret.Masker {
	return lazy(sync.OnceValue(func() *Scrubber {
		s := &Scrubber{}
		s.LearnUser(os.Environ())
		_ = s.LearnJob(home, job) // what it could read has been learnt
		return s
	}))
}

type lazy func() *Scrubber

func (l lazy) Mask(text string) string { return l().Mask(text) }
