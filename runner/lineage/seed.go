package lineage

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"handcar/runner/layout"
	"handcar/runner/outputs"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// A seed is a file that --from brings, by its path in the project.
type seed struct {
	files.File
	from *producer
	// inherited marks a file that the producer got by --from itself.
	inherited bool
}

// Seeds stores what the --from inputs bring to a job with this project, and returns the list. A folder in
// the list is one that is brought whole. It refuses to undo an edit.
func (t *Taker) Seeds(inputs []store.Input, code project.Snapshot, private string) (list files.Content, err error) {
	contents, err := project.ContentsOf(t.Store.Files, code, private)
	if err != nil {
		return list, err
	}
	mine, seeds := versionsOf(contents), map[string]seed{}
	for _, input := range inputs {
		if input.As != provenance.PartSeeded {
			continue
		}
		brought, err := t.seedsOf(input, code, mine)
		if err != nil {
			return list, err
		}
		t.merge(seeds, brought)
	}
	var tree files.Tree
	for _, file := range slices.Sorted(maps.Keys(seeds)) {
		tree = append(tree, seeds[file].File)
	}
	displaced, err := Apply(&contents, tree)
	if err != nil {
		return list, err
	}
	if len(displaced) > 0 {
		t.notice("left out of the job's copy, since --from brings their folder whole: %s", spec.Some(displaced))
	}
	return t.Store.Files.AddTree(project.EncodeParents(tree))
}

// seedsOf includes what the producer itself started with, so that a chain of jobs sees the working
// directory that one script after another would have left.
func (t *Taker) seedsOf(input store.Input, code project.Snapshot, mine versions) (map[string]seed, error) {
	p, err := t.producerOf(input)
	if err != nil {
		return nil, err
	}
	inherited, err := t.inheritedBy(p, input.Path, code.Rel)
	if err != nil {
		return nil, err
	}
	written, err := t.storeOutputs(p, input.Path, code, len(inherited) > 0)
	if err != nil {
		return nil, err
	}
	seeds := map[string]seed{}
	for _, file := range inherited {
		seeds[file.Path] = seed{file, &p, true}
	}
	for _, file := range written {
		put(seeds, seed{file, &p, false})
	}
	var before versions
	var partly bool
	if p.code.Root == code.Root && p.code.Tree != (files.Content{}) {
		contents, err := project.ContentsOf(t.Store.Files, p.code, t.Store.Home.Job(p.ID).Private(""))
		if err != nil {
			return nil, fmt.Errorf("the project of job %s: %w", p.Name, err)
		}
		before, partly = versionsOf(contents), contents.Unknown.Count > 0
	}
	if err := t.checkEdits(p, seeds, before, mine); err != nil {
		return nil, err
	}
	if partly {
		before = nil // any folder may have held files that are not on record
	}
	if input.Path == "" {
		if err := t.bringFolders(p, seeds, code.Rel, before, mine); err != nil {
			return nil, err
		}
	}
	return seeds, t.checkUnmoved(p)
}

func (t *Taker) inheritedBy(p producer, pattern, start string) (files.Tree, error) {
	if p.Seeded == (files.Content{}) {
		return nil, nil
	}
	tree, err := t.Store.Files.Tree(p.Seeded)
	if err != nil {
		return nil, fmt.Errorf("the files that job %s started with: %w", p.Name, err)
	}
	removed := layout.Removed(t.Store.Home.Job(p.ID), p.code.CopyDir())
	return slices.DeleteFunc(project.DecodeParents(tree), func(file files.File) bool {
		name, _ := files.Within(start, file.Path)
		matched, _ := doublestar.Match(path.Join(pattern, "**"), name) // a malformed pattern matches nothing
		return removed(file.Path) || pattern != "" && (!matched || file.IsFolder())
	}), nil
}

func (t *Taker) storeOutputs(p producer, pattern string, code project.Snapshot, optional bool) (files.Tree, error) {
	selection, err := p.find(pattern)
	if err != nil && !optional {
		return nil, err
	}
	selected := map[string]bool{}
	for _, output := range selection.Files {
		selected[output.Location] = true
	}
	places := map[string]outputs.File{}
	for _, output := range p.outputs {
		place := path.Join(code.Rel, output.Path)
		if output.Kind == outputs.InWorkDir && (p.code.Root == code.Root || p.code.Rel == code.Rel) {
			place = output.InProject
		}
		// The working directory's own file wins over one of the same name from the output folder.
		if _, taken := places[place]; selected[output.Location] && (!taken || output.Kind == outputs.InWorkDir) {
			places[place] = output
		}
	}
	found := make([]files.Found, len(places))
	for i, place := range slices.Sorted(maps.Keys(places)) {
		if found[i], err = foundAt(place, places[place]); err != nil {
			return nil, err
		}
	}
	tree, err := t.Store.Files.FreezeAs("outputs "+p.String()+":"+pattern, "", found, t.Progress)
	for i := range tree {
		tree[i].Modified = found[i].Info.ModTime().UnixNano()
	}
	return append(tree, folderLinks(places)...), err
}

// put adds a seed, in place of a file that is where it needs a folder.
func put(seeds map[string]seed, next seed) {
	for folder := range foldersAbove(next.Path) {
		delete(seeds, folder)
	}
	seeds[next.Path] = next
}

// merge lets the job that is named later win, but never with a file that it merely inherited.
func (t *Taker) merge(seeds, later map[string]seed) {
	var replaced []string
	var winner string
	for _, file := range slices.Sorted(maps.Keys(later)) {
		next := later[file]
		earlier, taken := seeds[file]
		if taken && next.inherited && !earlier.inherited {
			continue
		}
		if taken && earlier.Content != next.Content {
			replaced, winner = append(replaced, file), next.from.Name
		}
		put(seeds, next)
	}
	if len(replaced) > 0 {
		t.notice("several --from jobs wrote these, and this job gets those of %s, which is named last: %s", winner, spec.Some(replaced))
	}
}

// Apply puts seeds in the place of whatever the project has there. It returns the project's files that give
// way without a seed of the same name.
func Apply(contents *project.Contents, seeds files.Tree) (displaced []string, err error) {
	isFile, isFolder, isWhole := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, file := range seeds {
		name := strings.TrimSuffix(file.Path, "/")
		isFile[name], isWhole[name] = !file.IsFolder(), file.IsFolder()
		for folder := range foldersAbove(file.Path) {
			isFolder[folder] = true
		}
	}
	givesWay := func(file string) bool {
		name := strings.TrimSuffix(file, "/")
		gone := isFolder[name] && (file == name || isWhole[name])
		for folder := range foldersAbove(name) {
			gone = gone || isFile[folder] || isWhole[folder] && !staysInWholeFolder(name)
		}
		if gone && file == name && !isFile[name] {
			displaced = append(displaced, name)
		}
		return gone || isFile[name]
	}
	for _, r := range contents.References {
		if r.Shared && (isFile[r.Path] || isFolder[r.Path]) {
			return nil, spec.Invalid("--from would write into %s, which is shared live; drop --share, or choose other outputs with --from NAME:PATH", r.Source)
		}
	}
	contents.Stored = append(slices.DeleteFunc(contents.Stored, func(file files.File) bool { return givesWay(file.Path) }), seeds...)
	contents.References = slices.DeleteFunc(contents.References, func(r files.Reference) bool { return !r.Shared && givesWay(r.Path) })
	contents.Credentials = slices.DeleteFunc(contents.Credentials, func(file layout.PrivateFile) bool { return givesWay(file.Path) })
	return displaced, nil
}
