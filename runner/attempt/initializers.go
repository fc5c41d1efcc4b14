package attempt

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// fetchStep fills the dataset's or the model's folder from its source.
type fetchStep struct {
	name    string
	request initializer.Request
}

// start leaves an earlier attempt's folder as it is, with whatever the job has added to it.
func (f fetchStep) start(a *Attempt, done func()) {
	step, request := f.name, f.request
	field := &a.job.Dataset
	if step == spec.StepModel {
		field = &a.job.Model
	}
	var earlier taskResult
	if files.LoadJSON(resultFile(a.dir, step), &earlier) == nil && earlier.Fetched != nil {
		if a.job.Step(step).Status == store.StepSucceeded && a.intact(earlier.Fetched) {
			a.fetched[step] = earlier.Fetched
			done()
			return
		}
	}
	if *field != nil {
		request.Pinned = nil
		if !a.check(json.Unmarshal(*field, &request.Pinned)) {
			return
		}
	}
	asked := request.URI
	input, fromJob := inputAs(a.job, string(request.Kind))
	if fromJob && request.Pinned == nil {
		var err error
		if request.URI, err = a.viewOf(input); err != nil {
			a.failStep(step, err)
			return
		}
	}
	a.runTask(step, task{Fetch: &request}, func(result taskResult) string {
		record := result.Fetched.Record
		if fromJob {
			record.URI = asked
		}
		a.fetched[step] = result.Fetched
		a.pin(field, record)
		for _, notice := range result.Fetched.Notices {
			a.notice(notice)
		}
		done()
		downloaded := "nothing"
		if record.Downloaded > 0 {
			downloaded = humanize.Bytes(uint64(record.Downloaded))
		}
		return fmt.Sprintf("%s, %s, %s downloaded", english.Plural(record.Files, "file", ""), humanize.Bytes(uint64(record.Bytes)), downloaded)
	})
}

func (a *Attempt) intact(fetched *initializer.Result) bool {
	changed, err := a.sources().ChangedInPlace(fetched.Record)
	return err == nil && len(changed) == 0 && len(a.store.Files.Modified(fetched.Shared)) == 0
}

func (a *Attempt) sources() *initializer.Cache {
	return initializer.At(string(a.store.Home), a.store.Files)
}

// commandStep runs an initializer that has a command of its own, unless an earlier attempt has.
type commandStep struct {
	name string
	init spec.Initializer
}

func (c commandStep) start(a *Attempt, done func()) {
	if a.job.Step(c.name).Status == store.StepSucceeded {
		done()
		return
	}
	process, err := launch.Initializer(a.config.Job, c.init, a.site())
	if err != nil {
		a.failStep(c.name, err)
		return
	}
	a.runPreparation(c.name, command(process), func(ended exit) (string, error) {
		if ended.code != 0 {
			return "", errors.New(ended.String())
		}
		done()
		return "", nil
	})
}
