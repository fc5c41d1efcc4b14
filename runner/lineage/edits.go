package lineage

import (
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/spec"
	"handcar/store/files"
)

// A version tells one state of a project's file from another.
type version struct {
	identity string
	modified int64
}

// versions has a project's files and links by path. It is nil for a project that is not known.
type versions map[string]version

func versionsOf(contents project.Contents) versions {
	all := versions{}
	for _, file := range contents.Stored {
		if !file.IsFolder() {
			all[file.Path] = version{file.SHA256 + file.Symlink, file.Modified}
		}
	}
	for _, r := range contents.References {
		all[r.Path] = version{fmt.Sprint(r.Size, r.Modified), r.Modified}
	}
	for _, file := range contents.Credentials {
		all[file.Path] = version{files.ContentOf(file.Data).SHA256, file.Modified}
	}
	return all
}

// foldersAbove yields the folders on a file's path, the outermost first and without final slashes.
func foldersAbove(file string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, letter := range []byte(file) {
			if letter == '/' && !yield(file[:i]) {
				return
			}
		}
	}
}

// checkEdits refuses a seed for a file that has changed on both sides: the producer wrote it, and the project
// has a version that the producer never saw. An older file that has merely appeared, as by `handcar cp`, gives way.
func (t *Taker) checkEdits(p producer, seeds map[string]seed, before, mine versions) error {
	var edited, replaced []string
	for _, file := range slices.Sorted(maps.Keys(seeds)) {
		now, have := mine[file]
		was, had := before[file]
		switch {
		case !have || now.identity == seeds[file].SHA256+seeds[file].Symlink || had && now.identity == was.identity:
		case had || seeds[file].Modified != 0 && now.modified > seeds[file].Modified:
			edited = append(edited, file)
		default:
			replaced = append(replaced, file)
		}
	}
	if len(edited) > 0 {
		return spec.Invalid("--from %s would undo a change: that job wrote %s, which your project has changed since; "+
			"to keep yours, name the outputs to take, as in --from %[1]s:PATH, or to take the job's, add --exclude %[3]s", p.Name, spec.Some(edited), edited[0])
	}
	if len(replaced) > 0 {
		t.notice("the outputs of job %s take the place of the project's own %s", p.Name, spec.Some(replaced))
	}
	return nil
}

// staysInWholeFolder reports whether the project's file is kept even in a folder that --from brings whole.
func staysInWholeFolder(file string) bool { return project.IsCode(file) || path.Base(file)[0] == '.' }

// bringFolders marks the folders that only jobs have filled as brought whole, so that no other run's
// checkpoints lie among its own. Where it wrote beside the project's files, it names those that stay.
func (t *Taker) bringFolders(p producer, seeds map[string]seed, start string, before, mine versions) error {
	filled := map[string]bool{}
	copied := outputs.RecallCopied(t.Store.Files)
	for file, was := range before {
		isResult := was.modified != 0 && copied[path.Join(p.code.Root, file)] == was.modified
		for folder := range foldersAbove(file) {
			filled[folder] = filled[folder] || path.Base(file)[0] != '.' && !isResult
		}
	}
	whole, beside := map[string]bool{}, map[string]bool{}
	for file, seed := range seeds {
		for folder := range foldersAbove(file) {
			if path.Base(folder) == ".." || strings.HasPrefix(start+"/", folder+"/") {
				continue
			}
			if before != nil && !filled[folder] || seed.Path == folder+"/" {
				whole[folder] = true
				break
			}
			beside[folder] = true
		}
	}
	for folder := range whole {
		member, err := t.Store.Files.AddFolder(folder)
		if err != nil {
			return err
		}
		seeds[member.Path] = seed{File: member, from: &p}
	}
	var others []string
	for file := range mine {
		_, brought := seeds[file]
		if !brought && !staysInWholeFolder(file) && files.Covers(beside, file) && !files.Covers(whole, file) {
			others = append(others, file)
		}
	}
	if slices.Sort(others); len(others) > 0 {
		t.notice("beside the outputs of job %s lie files of your project that it did not write (--exclude PATH leaves them out): %s", p.Name, spec.Some(others))
	}
	return nil
}
