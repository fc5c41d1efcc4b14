package compare

import (
	"errors"
	"fmt"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// A version is a file as one job had it.
type version struct {
	files.File
	// unhashed tells apart the files that have no hash to show.
	unhashed string
	// isCode marks a file whose text may be shown.
	isCode bool
}

// An inventory is one job's files of one part.
type inventory struct {
	byPath map[string]version
	// onlyCode means that the job had more files than are on record.
	onlyCode bool
}

func newInventories() [2]inventory {
	return [2]inventory{{byPath: map[string]version{}}, {byPath: map[string]version{}}}
}

func (v inventory) addStored(tree files.Tree, isCode bool) {
	for _, file := range tree {
		if file.Modified, file.OwnerOnly = 0, false; !file.IsFolder() {
			v.byPath[file.Path] = version{File: file, isCode: isCode}
		}
	}
}

func (r *Report) addReferences(v inventory, references []files.Reference, job side) {
	var shared []string
	for _, reference := range references {
		if reference.Shared {
			v.byPath[reference.Path] = version{File: files.File{Path: reference.Path, Symlink: reference.Source}}
			shared = append(shared, reference.Source)
		} else {
			file := files.File{Path: reference.Path, Content: files.Content{Size: reference.Size}, Modified: reference.Modified}
			v.byPath[reference.Path] = version{File: file, unhashed: fmt.Sprint(reference.Changed)}
		}
	}
	if len(shared) > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("what job %s shared live is not compared: %s", job.Name, spec.Some(shared)))
	}
}

// project compares all of the two projects. Ignored files and credentials are named, and their text never shown.
func (r *Report) project(s *store.Store, sides [2]side) ([]File, error) {
	both := newInventories()
	for i, job := range sides {
		contents, err := project.ContentsOf(s.Files, job.pinned.Code, s.Home.Job(job.ID).Private(""))
		if errors.Is(err, files.ErrMissing) {
			r.cannotCompare("code files", job)
			return []File{}, nil
		}
		if err != nil {
			return nil, err
		}
		both[i].addStored(contents.Stored[:contents.Code], true)
		both[i].addStored(contents.Stored[contents.Code:], false)
		r.addReferences(both[i], contents.References, job)
		for _, file := range contents.Credentials {
			both[i].byPath[file.Path] = version{File: files.File{Path: file.Path, Content: files.Content{Size: int64(len(file.Data))}}, unhashed: string(file.Data)}
		}
		if both[i].onlyCode = contents.Unknown.Count > 0; both[i].onlyCode {
			r.Notices = append(r.Notices, fmt.Sprintf("these files of job %s are not on record, and are not compared: %s", job.Name, contents.Unknown))
		}
	}
	return r.differences(s.Files, both), nil
}

// files compares the datasets, the models, or what --from brought.
func (r *Report) files(s *store.Store, sides [2]side, part string) ([]File, error) {
	both := newInventories()
	for i, job := range sides {
		var tree files.Tree
		var references []files.Reference
		var err error
		list, stored := job.lists[part]
		asked, got := job.source(part)
		if !stored && got == nil && (asked != nil || part == provenance.PartSeeded && len(job.spec.From) > 0) {
			err = files.ErrMissing
		}
		if stored && list != sides[1-i].lists[part] {
			tree, err = s.Files.Tree(list)
		}
		if got != nil && err == nil {
			references, err = initializer.At(string(s.Home), s.Files).References(*got)
		}
		if errors.Is(err, files.ErrMissing) {
			r.cannotCompare(part+" files", job)
			return []File{}, nil
		}
		if err != nil {
			return nil, err
		}
		both[i].addStored(project.DecodeParents(tree), false)
		r.addReferences(both[i], references, job)
	}
	return r.differences(s.Files, both), nil
}

func (r *Report) differences(stored *files.Store, both [2]inventory) []File {
	found := []File{}
	for _, path := range keysOf(both[0].byPath, both[1].byPath) {
		a, inA := both[0].byPath[path]
		b, inB := both[1].byPath[path]
		// What one job has no record of, it may well have had.
		if a.File == b.File && a.unhashed == b.unhashed || !inA && both[0].onlyCode && !b.isCode || !inB && both[1].onlyCode && !a.isCode {
			continue
		}
		var fileA, fileB *files.File
		if inA {
			fileA = &a.File
		}
		if inB {
			fileB = &b.File
		}
		file := changed(path, fileA, fileB)
		if (a.isCode || !inA) && (b.isCode || !inB) {
			file.Patch = r.patch(stored, file)
		}
		found = append(found, file)
	}
	return found
}
