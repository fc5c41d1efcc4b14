package local

import (
	"io"
	"os"
	"strings"
	"sync"
	"unicode"

	"handcar/runner"
	"handcar/runner/logs"
	"handcar/runner/scrub"
	"handcar/spec/secret"
	"handcar/store"
	"handcar/store/files"
)

// maskers holds a secret.Masker for each quotedJob, since the web page quotes every failed job at each refresh.
var maskers sync.Map

// quotedJob is a job for as long as it cannot have gained a credential.
type quotedJob struct {
	dir     store.JobDir
	created store.Time
	attempt int
	status  store.Status
}

// quoteLog writes about the last count bytes of a log, as plain text and without the job's credentials.
func (r *Runner) quoteLog(job store.Job, step string, count int64, out io.Writer) error {
	dir := r.Store.Home.Job(job.ID)
	log, err := os.Open(dir.Log(step))
	if err != nil {
		return files.UnlessMissing(err)
	}
	defer log.Close()
	start, err := startOf(log, runner.LogOptions{LastBytes: count})
	if err != nil {
		return err
	}
	end, err := io.ReadAll(io.NewSectionReader(log, start, count))
	if err != nil || len(end) == 0 {
		return err
	}
	masker, _ := maskers.LoadOrStore(quotedJob{dir, job.CreatedAt, job.Attempt, job.Status}, scrub.For(r.Store.Home, job))
	text := masker.(secret.Masker).Mask(strings.Join(logs.PlainLines(string(end)), "\n"))
	// The first word may be the second half of a credential.
	if start > 0 {
		text = text[strings.IndexFunc(text, unicode.IsSpace)+1:]
	}
	// A reader that goes on where this ends must get none of the same bytes unmasked.
	if positioner, asks := out.(runner.LogPositioner); asks {
		positioner.StartsAt(step, start+int64(len(end)-len(text)))
	}
	_, err = io.WriteString(out, text)
	return err
}
