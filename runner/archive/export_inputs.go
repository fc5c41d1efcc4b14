package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"handcar/initializer"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/runner/scrub"
	"handcar/spec/secret"
	"handcar/store/files"
	"handcar/venv"
)

// leaveBehind takes what does not travel out of the record, and names it.
func (e *exporter) leaveBehind() {
	e.pinned.Code.Data, e.pinned.Code.History = files.Content{}, files.Content{}
	if e.pinned.Code.InPlace {
		e.pinned.Code.InPlace = false
		e.noticeForRerun("the job ran in place, and only its code was exported: ignored and large files are missing")
	}
	for _, record := range []**initializer.Record{&e.pinned.Dataset, &e.pinned.Model} {
		if *record != nil && (*record).Path != "" {
			e.noticeForRerun((*record).Path + " was used in place and was not exported; copy it yourself, and name the copy to `handcar rerun`")
			*record = nil
		}
	}
}

// eachTree visits, in order, the parts that are lists of the user's files.
func (e *exporter) eachTree(visit func(part string, list files.Content, tree files.Tree) error) error {
	lists := provenance.Lists(e.Job, e.pinned)
	delete(lists, provenance.PartEnvironment)
	for _, part := range slices.Sorted(maps.Keys(lists)) {
		tree, err := e.Files.Tree(lists[part])
		if err == nil {
			err = visit(part, lists[part], tree)
		}
		if err != nil {
			return fmt.Errorf("the %s files: %w", part, err)
		}
	}
	return nil
}

func hasContent(file files.File) bool { return file.Symlink == "" && !file.IsFolder() }

func (e *exporter) screenInputs(ctx context.Context) error {
	var candidates []candidate
	add := func(folder string, role role, tree files.Tree) error {
		for _, file := range tree {
			if !hasContent(file) {
				continue
			}
			if !e.Files.Has(file.Content) {
				return fmt.Errorf("%s: %w", file.Path, files.ErrMissing)
			}
			stored := scrub.File{Name: folder + "/" + file.Path, Location: e.Files.Path(file.SHA256)}
			candidates = append(candidates, candidate{stored, role, secret.IsFile(file.Path)})
		}
		return nil
	}
	err := e.eachTree(func(part string, _ files.Content, tree files.Tree) error {
		if part == provenance.PartDataset || part == provenance.PartModel {
			return add(part, data, tree)
		}
		return add(part, code, tree)
	})
	if err != nil {
		return err
	}
	if e.pinned.Environment != nil {
		own, err := e.environments().OwnFiles(*e.pinned.Environment)
		if err != nil {
			return err
		}
		if err := add(provenance.PartEnvironment, packageFile, own); err != nil {
			return err
		}
	}
	return e.screen(ctx, candidates)
}

func (e *exporter) environments() *venv.Cache { return venv.At(string(e.Home), e.Files) }

// addEnvironment fetches the wheels that are not stored yet.
func (e *exporter) addEnvironment(ctx context.Context) (err error) {
	const part = provenance.PartEnvironment
	record := e.pinned.Environment
	if record == nil || record.Lock == (files.Content{}) {
		return nil
	}
	*record, err = e.environments().WithoutSources(*record, func(name string) bool { return e.findings[part+"/"+name].verdict == leftOut })
	if err != nil {
		return err
	}
	config, err := prepare.ReadRunConfig(e.Home.Job(e.Job.ID))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	environ := config.Venv.Environ(prepare.RefreshEnviron(slices.Concat(e.Environ, config.Environ), e.Environ))
	tree, err := e.environments().Wheels(ctx, *record, environ, e.Log)
	if err != nil {
		return err
	}
	e.addStored(listMember(part), files.File{Content: record.Kept})
	for _, file := range tree {
		if file.Content != record.Kept {
			e.addStored(path.Join(part, file.Path), file)
		}
	}
	return nil
}

func (e *exporter) addStored(name string, file files.File) {
	sum := file.SHA256
	e.members = append(e.members, Member{
		Name: name, Size: file.Size, SHA256: sum, Executable: file.Executable,
		WriteTo: func(to io.Writer) error { return copyFile(to, e.Files.Path(sum)) },
	})
}

// addTrees also makes the record refer to each part as it travels.
func (e *exporter) addTrees() error {
	return e.eachTree(func(part string, list files.Content, tree files.Tree) (err error) {
		travelling, changed := tree[:0], false
		for _, file := range tree {
			name := part + "/" + file.Path
			switch found := e.findings[name]; found.verdict {
			case leftOut:
				changed = true
				continue
			case masked:
				if file.Content, err = e.storeMasked(file.Content, found.AtLeast); err != nil {
					return err
				}
				changed = true
			}
			if travelling = append(travelling, file); hasContent(file) {
				e.addStored(name, file)
			}
		}
		if changed {
			if list, err = e.repin(part, travelling); err != nil {
				return err
			}
		}
		e.addStored(listMember(part), files.File{Content: list})
		return nil
	})
}

func (e *exporter) storeMasked(content files.Content, atLeast secret.Certainty) (files.Content, error) {
	// Masking gives the file another hash, which would hide that the stored one has rotted.
	if err := e.Files.Verify(content.SHA256); err != nil {
		return content, fmt.Errorf("%w; run `handcar doctor`", err)
	}
	from, to := io.Pipe()
	defer from.Close()
	go func() {
		_, err := e.copyMasked(to, e.Files.Path(content.SHA256), atLeast)
		to.CloseWithError(err)
	}()
	return e.Files.Add(from)
}

// repin makes the record pin another list of files for a part.
func (e *exporter) repin(part string, tree files.Tree) (files.Content, error) {
	list, err := e.Files.AddTree(tree)
	switch part {
	case provenance.PartCode:
		e.pinned.Code.Tree, e.pinned.Code.Bytes = list, tree.Size()
	case provenance.PartSeeded:
		e.Job.Seeded = list
	default:
		fetched := e.pinned.Fetches()[part]
		fetched.Tree, fetched.Files, fetched.Bytes = list, len(tree), tree.Size()
	}
	return list, err
}
