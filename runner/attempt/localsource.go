package attempt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"handcar/initializer"
	"handcar/runner/layout"
	"handcar/runner/lineage"
	"handcar/runner/prepare"
	"handcar/store"
	"handcar/store/files"
)

// localStep gives the job its own files of a dataset or model that comes from this machine.
type localStep struct {
	name    string
	request initializer.Request
}

func (l localStep) start(a *Attempt, done func()) {
	// A folder that an early release filled stays as it is.
	if a.keepsFetched(l.name) {
		done()
		return
	}
	if pinned := *a.pinOf(l.name); pinned != nil && l.request.Pinned == nil && !a.check(json.Unmarshal(pinned, &l.request.Pinned)) {
		return
	}
	*a.job.Step(l.name) = store.Step{Name: l.name, Status: store.StepRunning, StartedAt: store.Now()}
	a.event(store.EventStepStarted, "%s started", l.name)
	inputs, taker := a.job.Inputs, a.taker()
	var failure error
	a.background(func() error {
		if failure = l.pin(a, inputs, taker); failure == nil {
			failure = l.lay(a)
		}
		return nil
	}, func() {
		if errors.As(failure, new(layout.OutdatedError)) {
			a.fail(l.name, store.ReasonInputModified, failure.Error())
		}
		if failure != nil {
			a.failStep(l.name, failure)
			return
		}
		a.pin(a.pinOf(l.name), l.request.Pinned)
		a.noticeEach(taker.Notices)
		summary := summarise(*l.request.Pinned)
		a.check(l.log(a, summary))
		a.succeed(l.name, new(0), summary)
		done()
	})
}

// pin freezes what the submit could not: the outputs of a job that had not ended.
func (l *localStep) pin(a *Attempt, inputs []store.Input, taker *lineage.Taker) error {
	if l.request.Pinned != nil {
		return nil
	}
	if i := slices.IndexFunc(inputs, func(input store.Input) bool { return prepare.StepOf(input) == l.name }); i >= 0 {
		return taker.Source(inputs[i], &l.request)
	}
	// A job that an early release queued has a path that is still to be frozen, within that release's limit.
	const releasedLimit = 10 << 30
	source, err := a.sources().ListLocal(l.request, files.Overrides{})
	if err != nil {
		return err
	}
	files.Fit(releasedLimit, source.Files)
	record, err := source.Freeze(nil)
	l.request.Pinned, l.request.Skipped = &record, source.Skipped
	return err
}

func (l *localStep) lay(a *Attempt) (err error) {
	part := layout.Part{Dir: partOf(l.name), Origin: l.request.Pinned.URI}
	if part.Tree, err = a.sources().Stored(context.Background(), l.request); err != nil {
		return err
	}
	if part.References, err = a.sources().References(*l.request.Pinned); err != nil {
		return err
	}
	return a.folder.Lay(part)
}

func (l *localStep) log(a *Attempt, summary string) error {
	log, err := a.openLog(l.name)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("using the frozen files of %s\n", l.request.Pinned.URI)
	for _, skipped := range l.request.Skipped {
		text += "skipped " + skipped + "\n"
	}
	_, err = log.WriteString(a.redactor.String(text + "ready: " + summary + "\n"))
	return errors.Join(err, log.Close())
}
