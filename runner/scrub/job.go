package scrub

import (
	"os"
	"sync"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/runner/provenance"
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
		s.learnTravelling(home, job)
		return s
	}))
}

// learnTravelling reads the code and the data's credential files, which an export searches by itself.
func (s *Scrubber) learnTravelling(home store.Home, job store.Job) {
	// A list that is missing, as after gc, has nothing to teach.
	pinned, _ := provenance.Of(job)
	stored := home.Files()
	code, _ := stored.Tree(pinned.Code.Tree)
	s.learnWritten(stored, code, func(file string) bool { return project.IsCode(file) || secret.IsSettingsFile(file) })
	for _, record := range pinned.Fetches() {
		references, _ := initializer.At(string(home), stored).References(*record)
		s.learnUnstored(references)
		tree, _ := stored.Tree(record.Tree)
		for _, file := range tree {
			if file.SHA256 != "" && secret.IsFile(file.Path) {
				s.LearnFile(file.Path, stored.Path(file.SHA256))
			}
		}
	}
}

type lazy func() *Scrubber

func (l lazy) Mask(text string) string { return l().Mask(text) }
