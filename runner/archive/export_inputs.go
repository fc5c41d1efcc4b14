package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/runner/scrub"
	"handcar/spec/secret"
	"handcar/store/files"
	"handcar/venv"
)

func hasContent(file files.File) bool { return file.Symlink == "" && !file.IsFolder() }

func (e *exporter) screenInputs(ctx context.Context) error {
	var candidates []candidate
	add := func(p *part, role role) error {
		for _, file := range p.tree {
			if !hasContent(file) {
				continue
			}
			if p.unstored[file.Path] == "" && !e.Files.Has(file.Content) {
				return fmt.Errorf("the %s files: %s: %w", p.name, file.Path, files.ErrMissing)
			}
			input := scrub.File{Name: p.name + "/" + file.Path, Location: e.location(p, file)}
			candidates = append(candidates, candidate{input, role, secret.IsFile(file.Path)})
		}
		return nil
	}
	for _, p := range e.parts {
		role := data
		if p.name == provenance.PartCode || p.name == provenance.PartSeeded {
			role = code
		}
		if err := add(p, role); err != nil {
			return err
		}
	}
	if e.pinned.Environment != nil {
		own, err := e.environments().OwnFiles(*e.pinned.Environment)
		if err != nil {
			return err
		}
		if err := add(&part{name: provenance.PartEnvironment, tree: own}, packageFile); err != nil {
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
	if record == nil || len(record.Trees()) == 0 {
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
	if record.Kept != (files.Content{}) {
		e.addStored(listMember(part), files.File{Content: record.Kept})
	}
	for _, file := range tree {
		if file.Content != record.Kept {
			e.addStored(path.Join(part, file.Path), file)
		}
	}
	return nil
}

func (e *exporter) addStored(name string, file files.File) {
	e.addFile(name, file, func(to io.Writer) error { return copyFile(to, e.Files.Path(file.SHA256)) })
}

func (e *exporter) addFile(name string, file files.File, write func(io.Writer) error) {
	e.members = append(e.members, Member{Name: name, Size: file.Size, SHA256: file.SHA256, Executable: file.Executable, WriteTo: write})
}

// addParts also makes the record pin each part as it travels.
func (e *exporter) addParts() error {
	for _, p := range e.parts {
		if err := e.addFilesOf(p); err != nil {
			return err
		}
		if p.list != (files.Content{}) {
			e.addStored(listMember(p.name), files.File{Content: p.list})
			continue
		}
		list, err := p.tree.Encode()
		if err != nil {
			return err
		}
		e.members = append(e.members, Bytes(listMember(p.name), list))
		e.pin(p, files.ContentOf(list))
	}
	return nil
}

func (e *exporter) addFilesOf(p *part) (err error) {
	included := p.tree[:0]
	for _, file := range p.tree {
		name, location := p.name+"/"+file.Path, e.location(p, file)
		write := func(to io.Writer) error { return copyFile(to, location) }
		switch found := e.findings[name]; found.verdict {
		case leftOut:
			p.list = files.Content{}
			continue
		case masked:
			// The masked file has another hash, which would hide that the stored one has rotted.
			if now, err := files.Hash(location); err != nil || now != file.Content {
				return fmt.Errorf("%s: %w", name, cmp.Or(err, files.ErrCorrupt))
			}
			write = func(to io.Writer) error {
				_, err := e.copyMasked(to, location, found.AtLeast)
				return err
			}
			if file.Content, err = contentOf(write); err != nil {
				return err
			}
			p.list = files.Content{}
		}
		if included = append(included, file); hasContent(file) {
			e.addFile(name, file, write)
		}
	}
	p.tree = included
	return nil
}

func contentOf(write func(io.Writer) error) (files.Content, error) {
	var size counter
	hash := sha256.New()
	err := write(io.MultiWriter(hash, &size))
	return files.Content{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: int64(size)}, err
}

func (e *exporter) pin(p *part, list files.Content) {
	switch code := &e.pinned.Code; p.name {
	case provenance.PartCode:
		code.Tree, code.Bytes = list, p.tree.Size()
	case provenance.PartData:
		code.Data, code.IgnoredBytes = list, p.tree.Size()
	case provenance.PartSeeded:
		e.Job.Seeded = list
	default:
		fetched := e.pinned.Fetches()[p.name]
		fetched.Tree, fetched.Files, fetched.Bytes = list, len(p.tree), p.tree.Size()
	}
}
