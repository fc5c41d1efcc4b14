package gc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/runner/jobdir"
	"handcar/runner/layout"
	"handcar/runner/outputs"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// PruneOptions says which outputs stay.
type PruneOptions struct {
	// Keep has globs for outputs, or for folders of them. One without a slash matches at any depth.
	Keep   []string `json:"keep"`
	DryRun bool     `json:"dryRun"`
}

// Pruned is what was removed from one job, or in a dry run would be.
type Pruned struct {
	spec.ID
	// Removed has the outputs' paths, as `outputs` lists them.
	Removed []string `json:"removed"`
	Freed   int64    `json:"freed"`
	// Kept counts the outputs that stay.
	Kept int `json:"kept"`
	// Skipped says why the job was left alone, if it was.
	Skipped string `json:"skipped,omitempty"`
}

// prunePlan is a job as it was when its outputs were listed, and those that are to go.
type prunePlan struct {
	Pruned
	job    store.Job
	remove []outputs.File
}

// Prune removes jobs' outputs, those of earlier attempts too, and keeps their records, logs and
// metrics. It skips a job that is unfinished, or whose outputs an unfinished job takes. It removes
// nothing outside a job's folder, and nothing at all if a glob matches no output of any of the jobs.
func Prune(s *store.Store, ids []spec.ID, options PruneOptions) ([]Pruned, error) {
	plans, err := planPruning(s, ids, options.Keep)
	if err != nil {
		return nil, err
	}
	results := []Pruned{}
	for _, plan := range plans {
		if !options.DryRun && len(plan.remove) > 0 {
			if err := plan.carryOut(s); err != nil {
				return results, fmt.Errorf("prune job %s: %w", plan.ID, err)
			}
		}
		results = append(results, plan.Pruned)
	}
	return results, nil
}

func planPruning(s *store.Store, ids []spec.ID, keep []string) (plans []*prunePlan, err error) {
	for _, glob := range keep {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, spec.Invalid("--keep %q is not a glob: %v", glob, err)
		}
	}
	takers, err := unfinishedTakers(s.Reader)
	if err != nil {
		return nil, err
	}
	unmatched := slices.Clone(keep)
	for _, id := range ids {
		job, err := s.Job(id)
		if err != nil {
			return nil, err
		}
		all, err := outputs.Of(s.Home, job)
		if err != nil {
			return nil, err
		}
		kept := map[string]bool{}
		for _, glob := range keep {
			for _, file := range matching(all, glob) {
				keepWithTargets(kept, file.Location)
				unmatched = slices.DeleteFunc(unmatched, func(other string) bool { return other == glob })
			}
		}
		plan := &prunePlan{Pruned: Pruned{ID: id, Removed: []string{}, Kept: len(all), Skipped: whyNotPrune(job, takers)}, job: job}
		if plans = append(plans, plan); plan.Skipped == "" {
			plan.choose(s.Home.Job(id), all, kept)
		}
	}
	// A mistyped glob would remove the very file that it was meant to keep.
	if len(unmatched) > 0 && slices.ContainsFunc(plans, func(plan *prunePlan) bool { return len(plan.remove) > 0 }) {
		return nil, spec.Invalid("--keep %q matches no output, so nothing was removed; `handcar outputs NAME` lists a job's", unmatched[0])
	}
	return plans, nil
}

// unfinishedTakers gives, for each job whose outputs an unfinished job takes, one such job.
func unfinishedTakers(r store.Reader) (map[spec.ID]spec.ID, error) {
	takers := map[spec.ID]spec.ID{}
	err := r.EachJob(store.Filter{Statuses: slices.DeleteFunc(store.Statuses(), store.Status.Finished)}, func(job store.Job) error {
		for _, input := range job.Inputs {
			takers[input.Job] = job.ID
		}
		return nil
	})
	return takers, err
}

func whyNotPrune(job store.Job, takers map[spec.ID]spec.ID) string {
	if !job.Status.Finished() {
		return fmt.Sprintf("it is %s, and may still need its outputs", job.Status)
	}
	if taker, taken := takers[job.ID]; taken {
		return fmt.Sprintf("job %s takes its outputs, and has not finished", taker.Name)
	}
	return ""
}

// matching returns the outputs that a glob names, or that lie in a folder that it names. An earlier
// attempt's are matched only from the start of their path, as by attempt-1/best.pt.
func matching(all []outputs.File, glob string) []outputs.File {
	// This knows the other names of an output, such as a link to its folder.
	found, _, _ := outputs.Select(all, glob)
	glob = path.Clean(glob)
	for _, file := range all {
		anyDepth := !strings.Contains(glob, "/") && file.Kind != outputs.InEarlierTries
		for name := file.Path; name != "." && name != "/"; name = path.Dir(name) {
			whole, _ := path.Match(glob, name) // the glob has been checked
			if last, _ := path.Match(glob, path.Base(name)); whole || anyDepth && last {
				found = append(found, file)
				break
			}
		}
	}
	return found
}

// realLocation resolves the links in the folders of a path, but not the last one.
func realLocation(location string) string {
	folder, err := filepath.EvalSymlinks(filepath.Dir(location))
	if err != nil {
		return ""
	}
	return filepath.Join(folder, filepath.Base(location))
}

// keepWithTargets keeps a file and, if it is a link such as best.pt, each file on the way to its content.
func keepWithTargets(kept map[string]bool, location string) {
	for location = realLocation(location); !kept[location]; {
		kept[location] = true
		target, err := os.Readlink(location)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(location), target)
		}
		location = realLocation(target)
	}
}

// choose leaves alone what lies outside the job's folder, as after --in-place: those files are the user's.
func (p *prunePlan) choose(dir store.JobDir, all []outputs.File, kept map[string]bool) {
	root, _ := filepath.EvalSymlinks(string(dir)) // a folder that is not there has no outputs
	for _, file := range all {
		file.Location = realLocation(file.Location)
		info, err := os.Lstat(file.Location)
		if _, inside := files.Within(root, file.Location); err != nil || !inside || kept[file.Location] {
			continue
		}
		if info.Mode().IsRegular() {
			p.Freed += info.Size()
		}
		p.remove, p.Removed, p.Kept = append(p.remove, file), append(p.Removed, file.Path), p.Kept-1
	}
}

// carryOut moves the files away inside a transaction, so that the job cannot be resumed meanwhile.
// Removing them can take long, and comes after it.
func (p *prunePlan) carryOut(s *store.Store) error {
	trash := jobdir.NewTrash(s.Home)
	_ = os.Mkdir(trash, 0o700) // without it, as on a full disk, the files are removed where they lie
	var moveErr error
	err := s.Update(store.Synced, func(tx *store.Tx) error {
		job, err := tx.Job(p.ID)
		if err != nil {
			return err
		}
		takers, err := unfinishedTakers(tx.Reader)
		if err != nil {
			return err
		}
		if job.Serial != p.job.Serial || job.Attempt != p.job.Attempt || whyNotPrune(job, takers) != "" {
			p.Pruned = Pruned{ID: p.ID, Removed: []string{}, Kept: p.Kept + len(p.remove), Skipped: "it came into use meanwhile"}
			return nil
		}
		_ = layout.ExpectGaps(s.Home.Job(p.ID)) // it fails only on a disk so full that prune is needed most
		for i, file := range p.remove {
			moveErr = errors.Join(moveErr, moveAway(file, filepath.Join(trash, strconv.Itoa(i))))
		}
		job.PrunedAt = tx.Now
		if err := tx.Save(job); err != nil {
			return err
		}
		message := fmt.Sprintf("removed %s, %s", english.Plural(len(p.remove), "output", ""), humanize.Bytes(uint64(p.Freed)))
		return tx.AddEvent(job, store.Event{Reason: store.EventPruned, Message: message})
	})
	return errors.Join(err, moveErr, files.RemoveTree(trash))
}

// moveAway also removes the folders that it empties, since a script may take an empty checkpoint-500 for a checkpoint.
func moveAway(file outputs.File, to string) error {
	folder := filepath.Dir(file.Location)
	if os.Rename(file.Location, to) != nil {
		_ = os.Chmod(folder, 0o700) // the job may have made it read-only
		if err := os.Remove(file.Location); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for name := path.Dir(file.Path); strings.HasSuffix(folder, "/"+name) && os.Remove(folder) == nil; {
		name, folder = path.Dir(name), filepath.Dir(folder)
	}
	return nil
}
