package archive

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"handcar/initializer"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store/files"
)

// part is a list of the user's files that travels: the code, the project's data, the dataset and so on.
type part struct {
	name string
	tree files.Tree
	// list is the stored form of tree, or zero once they differ.
	list files.Content
	// unstored has, by path, where the files lie that are not in the store.
	unstored map[string]string
}

func (e *exporter) location(p *part, file files.File) string {
	if source, ok := p.unstored[file.Path]; ok {
		return source
	}
	return e.Files.Path(file.SHA256)
}

// chooseParts reads the lists of what travels. What stays behind, it names and takes out of the record.
func (e *exporter) chooseParts() error {
	code := &e.pinned.Code
	references, err := project.ReferencesOf(*code, e.Home.Job(e.Job.ID).Private(""))
	if files.UnlessMissing(err) != nil {
		return err
	}
	if !e.Data {
		e.leaveDataBehind()
	}
	e.nameWhatNeverTravels()
	code.InPlace, code.History = false, files.Content{}
	lists := provenance.Lists(e.Job, e.pinned)
	delete(lists, provenance.PartEnvironment)
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		tree, err := e.Files.Tree(lists[name])
		if err != nil {
			return fmt.Errorf("the %s files: %w", name, err)
		}
		e.parts = append(e.parts, &part{name: name, tree: tree, list: lists[name]})
	}
	if !e.Data {
		return nil
	}
	if len(references) > 0 {
		code.Fingerprinted, code.Shared = project.Paths{}, project.Paths{}
		if err := e.addReferences(provenance.PartData, references); err != nil {
			return err
		}
	}
	for name, record := range e.pinned.Fetches() {
		references, err := initializer.At(string(e.Home), e.Files).References(*record)
		if err != nil {
			return err
		}
		record.Path, record.Fingerprint = "", ""
		if err := e.addReferences(name, references); err != nil {
			return err
		}
	}
	return nil
}

// leaveDataBehind keeps an archive small, and keeps what git ignores on this machine, unless the user asks.
func (e *exporter) leaveDataBehind() {
	code := &e.pinned.Code
	const wayOn = "; `handcar export --data` includes them"
	if code.Data != (files.Content{}) {
		e.notices = append(e.notices, fmt.Sprintf("the project's git-ignored and large files (%s) stay behind: %s%s", humanize.Bytes(uint64(code.IgnoredBytes)), code.Ignored, wayOn))
		code.Data = files.Content{}
	}
	if code.Fingerprinted.Count > 0 {
		e.notices = append(e.notices, "the project's files over the input budget stay behind: "+code.Fingerprinted.String()+wayOn)
	}
	if code.Shared.Count > 0 {
		e.notices = append(e.notices, "the project's shared paths stay behind: "+code.Shared.String()+wayOn)
	}
	for _, record := range []**initializer.Record{&e.pinned.Dataset, &e.pinned.Model} {
		if *record != nil && (*record).Path != "" {
			e.noticeForRerun((*record).Path + " was used in place and was not exported; `handcar export --data` includes it, or name a copy to `handcar rerun`")
			*record = nil
		}
	}
}

func (e *exporter) nameWhatNeverTravels() {
	code := e.pinned.Code
	if code.InPlace {
		e.noticeForRerun("the job ran in place, and is exported as a copy of its project at submit")
	}
	const earlyRelease = "an earlier Handcar did not store these, so they stay behind: "
	for _, kept := range []struct {
		paths   project.Paths
		opening string
	}{
		{code.Copied, "these stay behind, as credential files or because an earlier Handcar did not store them: "},
		{code.Deferred, earlyRelease}, {code.Linked, earlyRelease},
	} {
		if kept.paths.Count > 0 {
			e.notices = append(e.notices, kept.opening+kept.paths.String())
		}
	}
	if env := e.pinned.Environment; env != nil && env.BaseEnv != "" {
		e.notices = append(e.notices, "the base environment "+env.BaseEnv+" stays behind; a rerun elsewhere needs one like it, by --base-env")
	}
}

// addReferences adds to a part the files that were never stored. They are read from where the user has them.
func (e *exporter) addReferences(name string, references []files.Reference) error {
	var found files.Tree
	var sources []string
	for _, reference := range references {
		if reference.Shared {
			e.noticeForRerun(reference.Source + " was shared live, so it is exported as it is now, not as the job saw it")
		}
		err := e.walkFiles(reference.Source, func(rel, source string, info fs.FileInfo) {
			sources = append(sources, source)
			found = append(found, files.File{Path: path.Join(reference.Path, rel), Executable: info.Mode()&0o100 != 0})
		})
		if err != nil {
			return fmt.Errorf("%w; export without --data", err)
		}
	}
	if len(found) == 0 {
		return nil
	}
	err := files.InParallel(len(found), func(i int) (err error) {
		found[i].Content, err = files.Hash(sources[i])
		return err
	})
	if err != nil {
		return err
	}
	// After the hashing, so that no edit in between goes unseen. A later one fails the member's hash.
	if changed := files.Outdated(references); len(changed) > 0 {
		return spec.Invalid("these have changed since the job was submitted, and were never stored: %s; export without --data", spec.Some(changed))
	}
	i := slices.IndexFunc(e.parts, func(p *part) bool { return p.name == name })
	if i < 0 {
		i, e.parts = len(e.parts), append(e.parts, &part{name: name})
	}
	p := e.parts[i]
	p.list, p.unstored = files.Content{}, map[string]string{}
	for i, file := range project.EncodeParents(found) {
		p.tree, p.unstored[file.Path] = append(p.tree, file), sources[i]
	}
	return nil
}

// walkFiles visits a file, or the files of a folder. It names the links to folders, which it does not follow.
func (e *exporter) walkFiles(root string, visit func(rel, source string, info fs.FileInfo)) error {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if info, err := os.Stat(source); err == nil && info.Mode().IsRegular() && !linksToCredentials(source) {
			rel, _ := files.Within(root, source)
			visit(rel, source, info)
		} else {
			e.noticeForRerun(source + " is no plain file, and stays behind")
		}
		return nil
	})
}
