package gc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"handcar/initializer"
	"handcar/runner/jobdir"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv"
)

// Kinds of disk use.
const (
	useOutputs      = "outputs"
	useLogs         = "logs"
	useWorkspaces   = "working copies"
	useCode         = "code"
	useDatasets     = "datasets"
	useModels       = "models"
	usePackages     = "locks and wheels"
	useEnvironments = "environments"
	useDownloads    = "download caches"
	useUnreferenced = "files of no job"
	useLeftovers    = "leftovers"
	useOther        = "records and tools"
)

func kindsOfUse() []string {
	return []string{
		useOutputs, useLogs, useWorkspaces, useCode, useDatasets, useModels, usePackages, useEnvironments,
		useDownloads, useUnreferenced, useLeftovers, useOther,
	}
}

// indexLife is how long the file store remembers which of a folder's files it has read.
const indexLife = 90 * 24 * time.Hour

// diskUsage is all that takes room in a home, and who needs it.
type diskUsage struct {
	*store.Store
	dryRun bool
	report Report
	items  []*item

	// folders has each job folder's three items, and built one item for each entry.
	folders map[spec.ID][]*item
	entries []venv.Entry
	built   []*item

	jobs []*jobUse
	pins []*Pin
	// stored is by hash, and ready by an environment's key.
	stored, ready map[string]*item
	downloads     []*item
}

// jobUse adds when the job last used its files: when it ended, or when it was imported.
type jobUse struct {
	*Pinner
	used time.Time
}

func (c *diskUsage) add(kind string, size int64, as retention, remove func() error) *item {
	c.items = append(c.items, &item{kind: kind, size: size, retention: as, remove: remove})
	return c.items[len(c.items)-1]
}

// sizeOf adds up a folder, less the given paths. Each link to a file counts for its share of it.
func sizeOf(root string, except ...string) int64 {
	return sumFiles(root, except, func(size, links int64) int64 { return size / links })
}

func sumFiles(root string, except []string, count func(size, links int64) int64) (total int64) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // it has gone meanwhile, or a job made it unreadable
		}
		if entry.IsDir() && slices.Contains(except, path) {
			return filepath.SkipDir
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += count(info.Size(), max(1, int64(info.Sys().(*syscall.Stat_t).Nlink)))
		}
		return nil
	})
	return total
}

// measure walks the large folders. What changes before the lock is taken makes a size stale, no more.
func (c *diskUsage) measure() (err error) {
	if c.entries, err = venv.At(string(c.Home), c.Files).Entries(); err != nil {
		return err
	}
	counted := []string{c.Home.Jobs(), c.Home.Temp(), c.Files.Dir()}
	for _, entry := range c.entries {
		environment := c.add(useEnvironments, sizeOf(entry.Dir), unneeded, func() error { return venv.At(string(c.Home), c.Files).Remove(entry) })
		environment.used = entry.LastUsed
		c.built, counted = append(c.built, environment), append(counted, entry.Dir)
	}
	partials, err := initializer.At(string(c.Home), c.Files).Partials()
	if err != nil {
		return err
	}
	for _, partial := range partials {
		counted = append(counted, partial.Path)
	}
	c.add(useOther, sizeOf(string(c.Home), counted...), untouchable, nil)

	c.folders = map[spec.ID][]*item{}
	ids, err := jobdir.List(c.Home)
	for _, id := range ids {
		c.measureJob(id)
	}
	return err
}

func (c *diskUsage) measureJob(id spec.ID) {
	dir := c.Home.Job(id)
	dataset, model := dir.Workspace(provenance.PartDataset), dir.Workspace(provenance.PartModel)
	// A linked input is counted once, in the file store.
	unshared := func(size, links int64) int64 { return size * max(0, 2-links) }
	rest := sizeOf(string(dir), dir.Logs(), dir.Output(), dir.Attempts(), dataset, model) + sumFiles(dataset, nil, unshared) + sumFiles(model, nil, unshared)
	c.folders[id] = []*item{
		c.add(useWorkspaces, rest, untouchable, nil),
		c.add(useOutputs, sizeOf(dir.Output())+sizeOf(dir.Attempts()), untouchable, nil),
		c.add(useLogs, sizeOf(dir.Logs()), untouchable, nil),
	}
}

// classify works out who needs what. It holds only while nobody else is storing files.
func (c *diskUsage) classify() error {
	pins, jobs, err := Pins(c.Store)
	if err != nil {
		return err
	}
	uses := map[*Pinner]*jobUse{}
	for _, job := range jobs {
		use := &jobUse{job, job.FinishedAt.Time()}
		if info, err := os.Stat(string(c.Home.Job(job.ID))); err == nil && info.ModTime().After(use.used) {
			use.used = info.ModTime()
		}
		uses[job], c.jobs = use, append(c.jobs, use)
		delete(c.folders, job.ID)
	}
	c.pins = pins
	if err := c.classifyStored(uses); err != nil {
		return err
	}
	c.classifyEnvironments()
	return errors.Join(c.classifyPartials(), c.classifyLeftovers())
}

func (c *diskUsage) classifyStored(uses map[*Pinner]*jobUse) error {
	c.stored = map[string]*item{}
	err := c.Files.Walk(func(entry files.Entry) error {
		c.stored[entry.SHA256] = c.add(useUnreferenced, entry.Size, unneeded, func() error { return c.Files.Remove(entry.SHA256) })
		return nil
	})
	kinds := map[string]string{
		provenance.PartCode: useCode, provenance.PartDataset: useDatasets, provenance.PartSeeded: useDatasets, provenance.PartModel: useModels, provenance.PartEnvironment: usePackages, partWheels: usePackages,
	}
	for _, pin := range c.pins {
		need := item{kind: kinds[pin.Part]}
		as := onlyCopy
		if pin.remote {
			as = fetchable
		} else if pin.Part == provenance.PartCode || pin.Part == provenance.PartEnvironment {
			as = untouchable
		}
		for _, job := range pin.Jobs {
			need.neededBy(uses[job], as)
		}
		c.keep(need, pin.Sums...)
		need.retention = untouchable
		c.keep(need, pin.list.SHA256)
	}
	if i := slices.IndexFunc(c.jobs, awaitsCache); i >= 0 {
		c.notice("stored files stay until job %s has started: it runs offline, and may need any of them", c.jobs[i].ID)
		for _, stored := range c.stored {
			stored.retention = untouchable
		}
	}
	return err
}

func (c *diskUsage) keep(need item, sums ...string) {
	for _, sum := range sums {
		stored := c.stored[sum]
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
func awaitsCache(job *jobUse) bool {
	for _, request := range job.config.Fetches {
		if !job.Status.Finished() && request.Offline && initializer.IsRemote(request.URI) && request.Pinned == nil && job.pinned.Fetches()[string(request.Kind)] == nil {
			return true
		}
	}
	return false
}

// environmentKeys names the environments that the job has used, or would.
func (p *Pinner) environmentKeys() (keys []string) {
	if record := p.pinned.Environment; record != nil {
		keys = append(keys, record.Key)
	}
	if again := p.config.Venv.Replay; again != nil {
		keys = append(keys, again.Record.Key)
	}
	if key := p.config.Venv.Key; key != "" {
		keys = append(keys, key)
	}
	return keys
}

func (c *diskUsage) classifyEnvironments() {
	users := map[string][]*jobUse{}
	var installers []*jobUse
	for _, job := range c.jobs {
		for _, key := range job.environmentKeys() {
			users[key] = append(users[key], job)
		}
		if record := job.pinned.Environment; record == nil || record.Packages > 0 || record.BaseEnv != "" {
			installers = append(installers, job)
		}
	}
	c.ready = map[string]*item{}
	for i, entry := range c.entries {
		environment := c.built[i]
		switch entry.State {
		case venv.Downloads:
			environment.kind, c.downloads = useDownloads, append(c.downloads, environment)
			for _, job := range installers {
				environment.neededBy(job, fetchable)
			}
		case venv.Ready:
			c.ready[entry.Record.Key] = environment
			for _, job := range users[entry.Record.Key] {
				environment.neededBy(job, fetchable)
			}
			// After a refresh, its lock may be that of a job that has been deleted.
			if needs, err := venv.At(string(c.Home), c.Files).Needs(entry.Record); err == nil && environment.retention != unneeded {
				c.keep(item{kind: usePackages, retention: untouchable}, sumsOf(needs)...)
			}
		case venv.Retired:
			if slices.ContainsFunc(users[entry.Record.Key], func(job *jobUse) bool { return job.Status.Active() }) {
				environment.retention = untouchable
			}
		}
	}
}

// classifyPartials keeps unfinished downloads while some job could resume one.
func (c *diskUsage) classifyPartials() error {
	partials, err := initializer.At(string(c.Home), c.Files).Partials()
	var size int64
	for _, partial := range partials {
		size += partial.Bytes
	}
	unfinished := c.add(useDownloads, size, unneeded, func() error {
		_, err := initializer.At(string(c.Home), c.Files).ClearPartials()
		return err
	})
	for _, job := range c.jobs {
		for step, request := range job.config.Fetches {
			if fetch := job.Step(step); initializer.IsRemote(request.URI) && fetch != nil && fetch.Status != store.StepSucceeded {
				unfinished.neededBy(job, fetchable)
			}
		}
	}
	return err
}

// classifyLeftovers finds what killed submits, imports and deletes have left.
func (c *diskUsage) classifyLeftovers() error {
	unrecorded := 0
	for id, parts := range c.folders {
		if jobdir.HoldsResults(c.Home.Job(id)) {
			unrecorded++
			continue
		}
		var size int64
		for _, part := range parts {
			size, part.size = size+part.size, 0
		}
		c.add(useLeftovers, size, unneeded, func() error { return c.removeOrphan(id) })
	}
	if unrecorded > 0 {
		c.notice("kept %s with results but no record; see `handcar doctor`", english.Plural(unrecorded, "job folder", ""))
	}
	temps, err := os.ReadDir(c.Home.Temp())
	if err != nil {
		return err
	}
	for _, temp := range temps {
		path := filepath.Join(c.Home.Temp(), temp.Name())
		leftover := c.add(useLeftovers, sizeOf(path), untouchable, func() error { return jobdir.RemoveTree(path) })
		// Those who make these hold the files, or are removing them. Anything else gets a day.
		isOurs := func(prefix string) bool { return strings.HasPrefix(temp.Name(), prefix) }
		if info, err := temp.Info(); err == nil && (slices.ContainsFunc([]string{"job-", "deleted-", "import-"}, isOurs) || time.Since(info.ModTime()) > 24*time.Hour) {
			leftover.retention = unneeded
		}
	}
	now := time.Now()
	size, err := c.Files.ClearStale(now, now.Add(-indexLife), true)
	c.add(useLeftovers, size, unneeded, func() error {
		_, err := c.Files.ClearStale(now, now.Add(-indexLife), false)
		return err
	})
	return err
}

// removeOrphan moves the folder away inside a transaction, so that no job can take the name meanwhile.
func (c *diskUsage) removeOrphan(id spec.ID) error {
	var moved string
	err := c.Update(store.Unsynced, func(tx *store.Tx) error {
		_, err := tx.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			moved, err = jobdir.Discard(tx.Home, id)
		}
		return err
	})
	if err != nil || moved == "" {
		return err
	}
	return jobdir.RemoveTree(moved)
}
