package attempt

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/initializer"
	"handcar/runner/launch"
	"handcar/runner/layout"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// fetchStep fills the dataset's or the model's folder from a remote source.
type fetchStep struct {
	name    string
	request initializer.Request
}

func (f fetchStep) start(a *Attempt, done func()) {
	step, request := f.name, f.request
	if a.keepsFetched(step) {
		done()
		return
	}
	if pinned := *a.pinOf(step); pinned != nil {
		request.Pinned = nil
		if !a.check(json.Unmarshal(pinned, &request.Pinned)) {
			return
		}
	}
	a.runTask(step, task{Fetch: &request}, func(result taskResult) string {
		a.fetched[step] = result.Fetched
		a.pin(a.pinOf(step), result.Fetched.Record)
		for _, notice := range result.Fetched.Notices {
			a.notice(notice)
		}
		done()
		return summarise(result.Fetched.Record)
	})
}

// pinOf is the part of the record that an initializer's step fills.
func (a *Attempt) pinOf(step string) *json.RawMessage {
	if step == spec.StepModel {
		return &a.job.Model
	}
	return &a.job.Dataset
}

func summarise(record initializer.Record) string {
	downloaded := "nothing"
	if record.Downloaded > 0 {
		downloaded = humanize.Bytes(uint64(record.Downloaded))
	}
	return fmt.Sprintf("%s, %s, %s downloaded", english.Plural(record.Files, "file", ""), humanize.Bytes(uint64(record.Bytes)), downloaded)
}

// keepsFetched takes up the folder that an earlier attempt has fetched, if its files are intact.
func (a *Attempt) keepsFetched(step string) bool {
	var earlier taskResult
	if files.LoadJSON(resultFile(a.dir, step), &earlier) != nil || earlier.Fetched == nil || a.job.Step(step).Status != store.StepSucceeded {
		return false
	}
	// An early release linked to the originals of a source used in place. Such a folder is laid out anew.
	if earlier.Fetched.Record.Path != "" || len(a.store.Files.Modified(earlier.Fetched.Shared)) > 0 {
		return false
	}
	a.fetched[step] = earlier.Fetched
	return true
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
		if err := layout.Adopt(a.dir, partOf(c.name)); err != nil {
			return "", err
		}
		done()
		return "", nil
	})
}
