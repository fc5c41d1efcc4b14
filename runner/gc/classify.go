package gc

import (
	"slices"

	"github.com/dustin/go-humanize/english"

	"handcar/initializer"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// classify works out who needs what. It holds only while nobody else is storing files.
func (u *diskUsage) classify() (err error) {
	if u.pins, u.jobs, err = Pins(u.Store); err != nil {
		return err
	}
	if err := u.classifyStored(); err != nil {
		return err
	}
	u.classifyEnvironments()
	if err := u.classifyPartials(); err != nil {
		return err
	}
	if err := u.spareForUnrecorded(); err != nil {
		return err
	}
	return u.classifyLeftovers()
}

// spareForUnrecorded keeps everything while a folder holds a job that has no record. Only its record
// could say which files that job needs.
func (u *diskUsage) spareForUnrecorded() error {
	unrecorded, err := u.Unrecorded()
	if len(unrecorded) > 0 {
		u.notice("kept %s with no record, and all stored files, since those jobs may need any of them; run `handcar doctor`",
			english.Plural(len(unrecorded), "job folder", ""))
		for _, item := range u.items {
			item.retention = untouchable
		}
	}
	return err
}

func (u *diskUsage) classifyStored() error {
	u.stored = map[string]*item{}
	err := u.Files.Walk(func(entry files.Entry) error {
		u.stored[entry.SHA256] = u.add(useUnreferenced, entry.Size, unneeded, func() error { return u.Files.Remove(entry.SHA256) })
		return nil
	})
	byID := map[spec.ID]*Job{}
	for _, job := range u.jobs {
		byID[job.ID] = job
	}
	for _, pin := range u.pins {
		need := item{kind: kindOfPart(pin.Part)}
		for _, job := range pin.Jobs {
			need.neededBy(job, retentionFor(pin, job, byID))
		}
		u.keep(need, pin.Sums...)
		need.retention = untouchable
		u.keep(need, pin.list.SHA256)
	}
	if i := slices.IndexFunc(u.jobs, awaitsCache); i >= 0 {
		u.notice("stored files stay until job %s has started: it runs offline, and may need any of them", u.jobs[i].ID)
		for _, stored := range u.stored {
			stored.retention = untouchable
		}
	}
	return err
}

func kindOfPart(part string) string {
	switch part {
	case provenance.PartCode:
		return useCode
	case provenance.PartModel:
		return useModels
	case provenance.PartEnvironment, partWheels:
		return usePackages
	}
	return useDatasets
}

// retentionFor says how firmly a finished job holds on to the files of one of its pins.
func retentionFor(pin *Pin, job *Job, byID map[spec.ID]*Job) retention {
	if pin.remote {
		return fetchable
	}
	if pin.Part == provenance.PartCode || pin.Part == provenance.PartEnvironment {
		return untouchable
	}
	// While the job that made an input still has it, the user expects a rerun to work.
	for _, input := range job.Inputs {
		if producer := byID[input.Job]; input.As == pin.Part && producer != nil && producer.Serial < job.Serial && producer.PrunedAt < job.CreatedAt {
			return untouchable
		}
	}
	return onlyCopy
}

// keep gives stored files the retention of need, where that is higher than their own.
func (u *diskUsage) keep(need item, sums ...string) {
	for _, sum := range sums {
		stored := u.stored[sum]
		if stored == nil {
			continue
		}
		if need.retention > stored.retention {
			stored.kind, stored.retention = need.kind, need.retention
		}
		if need.used.After(stored.used) {
			stored.used = need.used
		}
	}
}

// awaitsCache reports whether the job was accepted because a source's files are cached, and has yet to pin them.
func awaitsCache(job *Job) bool {
	for _, request := range job.config.Fetches {
		if !job.Status.Finished() && request.Offline && initializer.IsRemote(request.URI) && request.Pinned == nil && job.pinned.Fetches()[string(request.Kind)] == nil {
			return true
		}
	}
	return false
}

func (u *diskUsage) classifyEnvironments() {
	users := map[string][]*Job{}
	var installers []*Job
	for _, job := range u.jobs {
		for _, key := range job.environmentKeys() {
			users[key] = append(users[key], job)
		}
		if record := job.pinned.Environment; record == nil || record.Packages > 0 || record.BaseEnv != "" {
			installers = append(installers, job)
		}
	}
	u.ready = map[string]*item{}
	for i, entry := range u.entries {
		environment := u.built[i]
		switch entry.State {
		case venv.Downloads:
			environment.kind, u.downloads = useDownloads, append(u.downloads, environment)
			for _, job := range installers {
				environment.neededBy(job, fetchable)
			}
		case venv.Ready:
			u.ready[entry.Record.Key] = environment
			for _, job := range users[entry.Record.Key] {
				environment.neededBy(job, fetchable)
			}
			// After a refresh, its lock may be that of a job that has been deleted.
			if needs, err := u.environments().Needs(entry.Record); err == nil && environment.retention != unneeded {
				u.keep(item{kind: usePackages, retention: untouchable}, sumsOf(needs)...)
			}
		case venv.Retired:
			if slices.ContainsFunc(users[entry.Record.Key], func(job *Job) bool { return job.Status.Active() || job.InSlurm() }) {
				environment.retention = untouchable
			}
		}
	}
}

// classifyPartials keeps unfinished downloads while some job could resume one.
func (u *diskUsage) classifyPartials() error {
	partials, err := u.sources().Partials()
	var size int64
	for _, partial := range partials {
		size += partial.Bytes
	}
	unfinished := u.add(useDownloads, size, unneeded, func() error {
		_, err := u.sources().ClearPartials()
		return err
	})
	for _, job := range u.jobs {
		for step, request := range job.config.Fetches {
			if fetch := job.Step(step); initializer.IsRemote(request.URI) && fetch != nil && fetch.Status != store.StepSucceeded {
				unfinished.neededBy(job, fetchable)
			}
		}
	}
	return err
}
