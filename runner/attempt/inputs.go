package attempt

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/store"
	"handcar/store/files"
)

func inputAs(job store.Job, use string) (store.Input, bool) {
	i := slices.IndexFunc(job.Inputs, func(input store.Input) bool { return input.As == use })
	if i < 0 {
		return store.Input{}, false
	}
	return job.Inputs[i], true
}

// producer is a job whose outputs this one takes.
type producer struct {
	store.Job
	dir     store.JobDir
	code    project.Snapshot
	outputs []outputs.File
}

func (a *Attempt) producerOf(input store.Input, serial int64) (p producer, err error) {
	p.Job, err = a.store.Job(input.Job)
	if errors.Is(err, store.ErrNotFound) || err == nil && p.Serial > serial {
		return p, fmt.Errorf("job %s, whose outputs this one takes, has been deleted", input.Job.Name)
	}
	if err == nil {
		err = json.Unmarshal(p.Code, &p.code)
	}
	if err == nil {
		p.dir = a.store.Home.Job(p.ID)
		p.outputs, err = outputs.Current(p.dir, p.code)
	}
	return p, err
}

// viewOf returns a folder of links to the wanted outputs, which is then frozen like any local source.
// It lies with the producer, so that all who take the same outputs read them only once.
func (a *Attempt) viewOf(input store.Input) (string, error) {
	p, err := a.producerOf(input, a.job.Serial)
	if err != nil {
		return "", err
	}
	selected, _, err := outputs.Select(p.outputs, input.Path)
	if err != nil {
		return "", fmt.Errorf("%w in job %s; `handcar outputs %[2]s` lists what it wrote", err, p.Name)
	}
	view := p.dir.Private(fmt.Sprintf("view-%x", sha256.Sum256(fmt.Append(nil, selected))))
	if _, err := os.Stat(view); err == nil {
		return view, nil
	}
	staging, err := os.MkdirTemp(a.dir.Private(""), "view-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	for _, file := range selected {
		link := filepath.Join(staging, file.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(file.Location, link)); err != nil {
			return "", err
		}
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(view), 0o700), os.Rename(staging, view)); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return view, nil
}

// seed puts the outputs of the job that --from names into the working copy, and returns their stored list.
func (a *Attempt) seed(job store.Job) (list files.Content, err error) {
	input, wanted := inputAs(job, provenance.PartSeeded)
	done := a.dir.Private("seeded")
	if _, err := os.Stat(done); !wanted || err == nil && job.Seeded != list {
		return job.Seeded, nil
	}
	if list = job.Seeded; list == (files.Content{}) {
		if list, err = a.storeSeed(input, job.Serial); err != nil {
			return list, err
		}
	}
	tree, err := a.store.Files.Tree(list)
	if err != nil {
		return list, fmt.Errorf("the outputs of job %s: %w", input.Job.Name, err)
	}
	staging := a.dir.Private("seed")
	defer os.RemoveAll(staging)
	if err := errors.Join(os.RemoveAll(staging), a.store.Files.Copy(tree, staging)); err != nil {
		return list, err
	}
	paths := make([]string, len(tree))
	for i, file := range tree {
		paths[i] = file.Path
	}
	if err := project.Seed(a.dir.Private(""), a.dir.Code(), staging, paths); err != nil {
		return list, err
	}
	return list, touch(done)
}

// storeSeed includes what the producer itself started with, so that a chain of jobs sees the working
// directory that one script after another would have left.
func (a *Attempt) storeSeed(input store.Input, serial int64) (list files.Content, err error) {
	p, err := a.producerOf(input, serial)
	if err != nil {
		return list, err
	}
	var tree files.Tree
	if p.Seeded != list {
		if tree, err = a.store.Files.Tree(p.Seeded); err != nil {
			return list, fmt.Errorf("the files that job %s started with: %w", p.Name, err)
		}
	}
	root := outputs.CodeDir(p.dir, p.code)
	places := map[string]outputs.File{}
	for _, file := range p.outputs {
		place := path.Join(a.config.Code.Rel, file.Path)
		if inProject, err := filepath.Rel(root, file.Location); err == nil && file.Kind == outputs.InWorkDir && p.code.Root == a.config.Code.Root {
			place = inProject
		}
		// The working directory's own file wins over one of the same name from the output folder.
		if _, taken := places[place]; (!taken || file.Kind == outputs.InWorkDir) && !project.IsCredentials(place) {
			places[place] = file
		}
	}
	tree = slices.DeleteFunc(tree, func(file files.File) bool { _, replaced := places[file.Path]; return replaced })
	for place, file := range places {
		info, err := os.Stat(file.Location)
		if err != nil {
			return list, err
		}
		content, err := a.store.Files.AddFile(file.Location)
		if err != nil {
			return list, err
		}
		tree = append(tree, files.File{Path: place, Content: content, Executable: info.Mode()&0o100 != 0})
	}
	if len(tree) == 0 {
		return list, fmt.Errorf("job %s wrote no outputs for --from to take", p.Name)
	}
	return a.store.Files.AddTree(tree)
}
