package gc

import (
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"handcar/initializer"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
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

	jobs []*Job
	pins []*Pin
	// stored is by hash, and ready by an environment's key.
	stored, ready map[string]*item
	downloads     []*item
}

func (u *diskUsage) add(kind string, size int64, as retention, remove func() error) *item {
	u.items = append(u.items, &item{kind: kind, size: size, retention: as, remove: remove})
	return u.items[len(u.items)-1]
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
func (u *diskUsage) measure() (err error) {
	if u.entries, err = u.environments().Entries(); err != nil {
		return err
	}
	counted := []string{u.Home.Jobs(), u.Home.Temp(), u.Files.Dir()}
	for _, entry := range u.entries {
		environment := u.add(useEnvironments, sizeOf(entry.Dir), unneeded, func() error { return u.environments().Remove(entry) })
		environment.used = entry.LastUsed
		u.built, counted = append(u.built, environment), append(counted, entry.Dir)
	}
	partials, err := u.sources().Partials()
	if err != nil {
		return err
	}
	for _, partial := range partials {
		counted = append(counted, partial.Path)
	}
	u.add(useOther, sizeOf(string(u.Home), counted...), untouchable, nil)

	u.folders = map[spec.ID][]*item{}
	ids, err := u.Home.JobFolders()
	for _, id := range ids {
		u.measureJob(id)
	}
	return err
}

func (u *diskUsage) measureJob(id spec.ID) {
	dir := u.Home.Job(id)
	dataset, model := dir.Workspace(provenance.PartDataset), dir.Workspace(provenance.PartModel)
	// A linked input is counted once, in the file store.
	unshared := func(size, links int64) int64 { return size * max(0, 2-links) }
	rest := sizeOf(string(dir), dir.Logs(), dir.Output(), dir.Attempts(), dataset, model) + sumFiles(dataset, nil, unshared) + sumFiles(model, nil, unshared)
	u.folders[id] = []*item{
		u.add(useWorkspaces, rest, untouchable, nil),
		u.add(useOutputs, sizeOf(dir.Output())+sizeOf(dir.Attempts()), untouchable, nil),
		u.add(useLogs, sizeOf(dir.Logs()), untouchable, nil),
	}
}

func (u *diskUsage) environments() *venv.Cache   { return venv.At(string(u.Home), u.Files) }
func (u *diskUsage) sources() *initializer.Cache { return initializer.At(string(u.Home), u.Files) }
