package gc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"handcar/initializer"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Pin is stored files that jobs refer to together.
type Pin struct {
	// Part is one of the parts in package provenance, or partWheels.
	Part string
	// Sums are the files' hashes. A list that the store has lost pins only itself.
	Sums []string
	Jobs []*Job
	// list is the stored file that says which files those are.
	list files.Content
	// remote is set when the files came over the network, and may be had from there again.
	remote bool
}

// partWheels is the wheels that an index supplied, which are stored only by an export or an import.
const partWheels = "wheels"

// Job is a job, with what its record and its run configuration refer to.
type Job struct {
	store.Job
	pinned provenance.Pins
	// config is read only for a job that may still need what its record does not yet pin.
	config prepare.RunConfig
	// used is when it last used its files: when it ended, or when it was imported.
	used time.Time
	// unfinished is also set for a trial whose sweep is yet to make more trials from its files.
	unfinished bool
}

// Pins returns all that the recorded jobs need of the file store.
func Pins(r *store.Store) (pins []*Pin, jobs []*Job, err error) {
	p := pinning{store: r.Files, byList: map[[2]string]*Pin{}}
	err = r.EachJob(store.Filter{}, func(job store.Job) error {
		read, err := readJob(r, job)
		if err == nil {
			err = p.addJob(read)
		}
		if err != nil {
			return fmt.Errorf("cannot tell which files job %s needs: %w; `handcar delete` it if it is damaged", job.ID, err)
		}
		jobs = append(jobs, read)
		return nil
	})
	return p.pins, jobs, err
}

func readJob(r *store.Store, job store.Job) (read *Job, err error) {
	read = &Job{Job: job, used: job.FinishedAt.Time()}
	if info, err := os.Stat(string(r.Home.Job(job.ID))); err == nil && info.ModTime().After(read.used) {
		read.used = info.ModTime()
	}
	sweep, err := r.SweepOf(job)
	if err != nil {
		return nil, err
	}
	if read.unfinished = !job.Status.Finished() || sweep != nil && sweep.Growing(); job.Status != store.Complete {
		if read.config, err = prepare.ReadRunConfig(r.Home.Job(job.ID)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A trial gets what its sweep's first one had, even if that one has been deleted.
		if sweep != nil {
			provenance.FillMissing(&job.Provenance, sweep.Shared.Provenance)
		}
	}
	read.pinned, err = provenance.Of(job)
	return read, err
}

// pinning reads each list once, however many jobs share it.
type pinning struct {
	store  *files.Store
	pins   []*Pin
	byList map[[2]string]*Pin
	err    error
}

func (p *pinning) addJob(job *Job) error {
	for _, list := range job.pinned.Code.Lists() {
		p.addTree(job, provenance.PartCode, list)
	}
	p.addTree(job, provenance.PartSeeded, job.Seeded)
	for part, record := range job.pinned.Fetches() {
		p.addFetch(job, part, record)
	}
	for _, request := range job.config.Fetches {
		if request.Pinned != nil {
			p.addFetch(job, string(request.Kind), request.Pinned)
		}
	}
	if record := job.pinned.Environment; record != nil {
		p.addEnvironment(job, *record)
	}
	if again := job.config.Venv.Replay; again != nil {
		p.addEnvironment(job, again.Record)
	}
	if frozen := job.config.Venv.Needs(); len(frozen) > 0 {
		p.pins = append(p.pins, &Pin{Part: provenance.PartEnvironment, Sums: sumsOf(frozen), Jobs: []*Job{job}})
	}
	return p.err
}

func (p *pinning) addFetch(job *Job, part string, record *initializer.Record) {
	if pin := p.addTree(job, part, record.Tree); pin != nil && initializer.IsRemote(record.URI) {
		pin.remote = true
	}
	p.add(job, part, files.Content{SHA256: record.Fingerprint}, func() ([]string, error) { return nil, nil })
}

func (p *pinning) addEnvironment(job *Job, record venv.Record) {
	for _, tree := range record.Trees() {
		p.addTree(job, provenance.PartEnvironment, tree)
	}
	if pin := p.add(job, partWheels, record.Lock, func() ([]string, error) { return provenance.LockedWheels(p.store, record.Lock) }); pin != nil {
		pin.remote = true
	}
	if len(record.Conda) == 0 {
		return
	}
	if pin := p.add(job, partWheels, record.Kept, func() ([]string, error) { return venv.CondaSums(p.store, record.Kept) }); pin != nil {
		pin.remote = true
	}
}

func (p *pinning) addTree(job *Job, part string, list files.Content) *Pin {
	return p.add(job, part, list, func() ([]string, error) {
		tree, err := p.store.Tree(list)
		return sumsOf(tree), err
	})
}

func (p *pinning) add(job *Job, part string, list files.Content, read func() ([]string, error)) *Pin {
	if list.SHA256 == "" {
		return nil
	}
	pin := p.byList[[2]string{part, list.SHA256}]
	if pin == nil {
		sums, err := read()
		if _, statErr := os.Stat(p.store.Path(list.SHA256)); err != nil && !errors.Is(statErr, fs.ErrNotExist) {
			p.err = err
		}
		pin = &Pin{Part: part, Sums: sums, list: list}
		p.byList[[2]string{part, list.SHA256}], p.pins = pin, append(p.pins, pin)
	}
	if len(pin.Jobs) == 0 || pin.Jobs[len(pin.Jobs)-1] != job {
		pin.Jobs = append(pin.Jobs, job)
	}
	return pin
}

// All returns the hashes of the files, and of their list.
func (p *Pin) All() []string {
	if p.list.SHA256 == "" {
		return p.Sums
	}
	return append(slices.Clip(p.Sums), p.list.SHA256)
}

// Irreplaceable is All, less what a source on the network could supply again.
func (p *Pin) Irreplaceable() []string {
	if p.remote {
		return []string{p.list.SHA256}
	}
	return p.All()
}

func sumsOf(tree files.Tree) (sums []string) {
	for _, file := range tree {
		if file.Symlink == "" {
			sums = append(sums, file.SHA256)
		}
	}
	return sums
}

// environmentKeys names the environments that the job has used, or would.
func (j *Job) environmentKeys() (keys []string) {
	if record := j.pinned.Environment; record != nil {
		keys = append(keys, record.Key)
	}
	if again := j.config.Venv.Replay; again != nil {
		keys = append(keys, again.Record.Key)
	}
	if key := j.config.Venv.Key; key != "" {
		keys = append(keys, key)
	}
	return keys
}
