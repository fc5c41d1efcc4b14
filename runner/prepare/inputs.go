package prepare

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/initializer"
	"handcar/runner/layout"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store/files"
)

// isLocalPath tells a source on this machine from a remote one and from another job's outputs.
func isLocalPath(request initializer.Request) bool {
	return !initializer.IsRemote(request.URI) && !strings.HasPrefix(request.URI, initializer.JobScheme)
}

// freezeInputs fixes the project, if given, and the local sources that are not pinned yet. They share one
// budget, which goes to the smallest files.
func (j *Job) freezeInputs(options *project.Options) (err error) {
	overrides, err := j.overrides(options != nil)
	if err != nil {
		return err
	}
	// An editor or a running script may delete a file between the walk and the read.
	for range 5 {
		if err = j.tryFreeze(options, overrides); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// overrides reads --exclude and --share. A project may name a path that only some of its checkouts have,
// so a missing one is left out with a notice. A shared one must exist.
func (j *Job) overrides(check bool) (files.Overrides, error) {
	overrides := files.NewOverrides(j.Config.Dir, j.Config.Job.Exclude, j.Config.Job.Share)
	if !check {
		return overrides, nil
	}
	for _, path := range slices.Sorted(maps.Keys(overrides.Share)) {
		if _, err := os.Stat(path); err != nil && !j.isOnHostOnly(path) {
			return overrides, spec.Invalid("--share %s: there is no such file or folder; create it first", path)
		}
		if overrides.Exclude[path] {
			return overrides, spec.Invalid("%s is given to both --exclude and --share; keep one", path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(overrides.Exclude)) {
		if _, err := os.Lstat(path); err != nil {
			j.Notice(fmt.Sprintf("--exclude %s leaves nothing out, as there is no such file or folder; it takes a path, not a pattern", path))
		}
	}
	return overrides, nil
}

// isOnHostOnly reports whether a path that this machine lacks is the dataset or model of a job for another machine.
func (j *Job) isOnHostOnly(path string) bool {
	return j.Remote != nil && slices.ContainsFunc(slices.Collect(maps.Values(j.Config.Job.Initializers())), func(init spec.Initializer) bool {
		return filepath.IsAbs(init.URI) && files.NewOverrides(j.Config.Dir, nil, []string{init.URI}).Share[path]
	})
}

func (j *Job) tryFreeze(options *project.Options, overrides files.Overrides) (err error) {
	var code *project.Listing
	var lists [][]files.Found
	if options != nil {
		options.Overrides = overrides
		if code, err = project.List(j.Batch.Store.Files, *options); err != nil {
			return err
		}
		lists = append(lists, code.Files)
	}
	sources := map[string]*initializer.Local{}
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		if request := j.Config.Fetches[step]; request.Pinned == nil && isLocalPath(request) && !j.isHostsPath(request) {
			if sources[step], err = j.sources().ListLocal(request, overrides); err != nil {
				return err
			}
			lists = append(lists, sources[step].Files)
		}
	}
	spare := files.Fit(j.budgetLeft(), lists...)
	var references []files.Reference
	if code != nil && !options.InPlace {
		references = code.References()
	}
	for _, source := range sources {
		references = append(references, source.References()...)
	}
	if err := j.checkViews(references); err != nil {
		return err
	}
	if j.onlyChecks() {
		if code != nil {
			j.Config.Code = code.Preview()
		}
		return nil
	}
	if code != nil {
		if j.Config.Code, err = code.Freeze(spare, j.Batch.progress); err != nil {
			return err
		}
	}
	return j.freezeSources(sources)
}

// onlyChecks reports whether this is a dry run that has no use for stored files. --from compares their hashes.
func (j *Job) onlyChecks() bool {
	return j.Batch.DryRun && !j.CodeOnly && j.Remote == nil && len(j.Config.Job.From) == 0
}

// budgetLeft takes off what an earlier job has frozen for this one.
func (j *Job) budgetLeft() int64 {
	if j.Config.Code.Tree == (files.Content{}) {
		return j.Batch.Host.InputBudget
	}
	return max(0, j.Batch.Host.InputBudget-j.Config.Code.Bytes-j.Config.Code.IgnoredBytes)
}

func (j *Job) freezeSources(sources map[string]*initializer.Local) error {
	for step, source := range sources {
		record, err := source.Freeze(j.Batch.progress)
		if err != nil {
			return err
		}
		request := j.Config.Fetches[step]
		request.Pinned, request.Skipped = &record, source.Skipped
		j.Config.Fetches[step] = request
	}
	return nil
}

// checkViews refuses what is not stored, unless this host can keep the job from writing to it.
func (j *Job) checkViews(references []files.Reference) error {
	if j.CodeOnly || len(references) == 0 {
		return nil
	}
	if j.Remote != nil {
		var paths []string
		for _, r := range references {
			paths = append(paths, r.Source)
		}
		return spec.Invalid("these are shared or over the input budget, so they cannot travel: %s; leave them out with --exclude, "+
			"raise input-budget with `handcar config`, or put them on the host and name them there by an absolute path", spec.Some(paths))
	}
	return layout.NewHost(j.Batch.Store.Files, !j.Config.NoMounts).CheckViews(references)
}

// pinInputs puts the frozen sources into the record, and says which of their files are not stored. It also
// flushes the files that the environment is built from.
func (j *Job) pinInputs() error {
	for _, step := range slices.Sorted(maps.Keys(j.Config.Fetches)) {
		request := j.Config.Fetches[step]
		if request.Pinned == nil || initializer.IsRemote(request.URI) {
			continue
		}
		references, err := j.sources().References(*request.Pinned)
		if err != nil {
			return err
		}
		j.noteUnstored(request.Kind, references)
		field := &j.Record.Dataset
		if request.Kind == initializer.Model {
			field = &j.Record.Model
		}
		if *field, err = j.Redactor.Provenance(request.Pinned); err != nil {
			return err
		}
	}
	return j.Batch.Store.Files.Flush(j.Config.Venv.Needs())
}

func (j *Job) noteUnstored(kind initializer.Kind, references []files.Reference) {
	var shared, fingerprinted []string
	for _, r := range references {
		if r.Shared {
			shared = append(shared, r.Source)
		} else {
			fingerprinted = append(fingerprinted, r.Source)
		}
	}
	if len(shared) > 0 {
		j.Notice(fmt.Sprintf("shared live as the %s, so the job sees later edits and its writes there reach the originals: %s", kind, spec.Some(shared)))
	}
	if len(fingerprinted) > 0 {
		j.Notice(fmt.Sprintf("over the input budget, so the %s is used in place; the job fails if these change: %s", kind, spec.Some(fingerprinted)))
	}
}

// checkRecorded refuses to run a job again whose unstored files have changed, or have no safe view here.
func (j *Job) checkRecorded() error {
	references, err := project.ReferencesOf(j.Config.Code, j.Dir.Private(""))
	if err != nil {
		return err
	}
	for _, request := range j.Config.Fetches {
		if request.Pinned != nil {
			more, err := j.sources().References(*request.Pinned)
			if err != nil {
				return err
			}
			references = append(references, more...)
		}
	}
	return j.checkViews(references)
}
