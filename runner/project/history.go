package project

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/layout"
	"handcar/store/files"
)

// history is what a working copy's repository has beyond the commit and the branch.
type history struct {
	// Objects lists the stored objects, unless they were too large.
	Objects files.Content
	Tags    string
}

// recordRepository notes what git says of the project. A project can do without, so git's own failure is only a notice.
func (w *walker) recordRepository(s *Snapshot, m *manifest, spare int64, progress files.Progress) (err error) {
	r := w.repository
	if r == nil {
		return nil
	}
	head, err := r.status(w.store, s.Root, w.submodules)
	if err != nil {
		s.Unrecorded = fmt.Sprintf("the git commit is not recorded: %v", err)
		return nil
	}
	s.Commit, s.Branch, s.Dirty = head.commit, head.branch, head.dirty || w.foreign
	if head.commit == "" {
		return nil
	}
	past, err := r.history(w.store, spare, progress)
	if err != nil {
		return err
	}
	s.History, m.Tags, m.Objects = past.Objects, past.Tags, r.common+"/objects"
	if m.Shallow, err = os.ReadFile(r.common + "/shallow"); files.UnlessMissing(err) != nil || r.top != s.Root {
		return files.UnlessMissing(err)
	}
	m.Index, err = os.ReadFile(r.dir + "/index")
	return files.UnlessMissing(err)
}

// history stores the repository's objects, so that no later amend or prune reaches the job. It looks at
// them again only when the commit, the index or a tag has changed.
func (r *repository) history(store *files.Store, spare int64, progress files.Progress) (past history, err error) {
	inputs := r.headFiles()
	_ = filepath.WalkDir(r.common+"/refs/tags", func(path string, _ fs.DirEntry, _ error) error { // git judges what cannot be read
		inputs = append(inputs, path)
		return nil
	})
	look := func() (string, error) {
		var now history
		now.Tags, _ = r.git("show-ref", "--tags") // fails when there is none
		if now.Objects, err = r.storeObjects(store, spare, progress); err != nil {
			return "", err
		}
		text, err := json.Marshal(now)
		return string(text), err
	}
	read := func(answer string, err error) error {
		if past = (history{}); err != nil {
			return err
		}
		return json.Unmarshal([]byte(answer), &past)
	}
	// gc may have removed what the remembered answer lists.
	if err = read(remembered(store, "git history "+r.top, inputs, look)); err == nil && past.Objects != (files.Content{}) && !store.HasTree(past.Objects) {
		err = read(look())
	}
	return past, err
}

func (r *repository) storeObjects(store *files.Store, spare int64, progress files.Progress) (list files.Content, err error) {
	root := r.common + "/objects/"
	var found []files.Found
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		// The rest is caches, and files on their way in.
		if folder, name, _ := strings.Cut(path[len(root):], "/"); err == nil && (len(folder) == 2 || folder == "pack") && !strings.Contains(name, "tmp") {
			found, spare = append(found, files.Found{Path: path[len(root):], Source: path, Info: info}), spare-info.Size()
		}
		return err
	})
	var tree files.Tree
	if err == nil && spare >= 0 {
		if tree, err = store.FreezeAs(root, root, found, progress); err == nil {
			return store.AddTree(tree)
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return list, nil
	}
	return list, err
}

// addRepository gives a working copy a repository of its own, with the commit, the branch and the tags. So
// scripts can ask git about themselves, and git stops here on its way up to whatever repository holds Handcar's home.
func (m manifest) addRepository(store *files.Store, s Snapshot, private string, part *layout.Part) {
	if !isCommit(s.Commit) && gitRoot(private) == "" {
		return
	}
	part.Tree = append(part.Tree, files.Folder(".git/refs"), files.Folder(".git/objects/info"))
	write := func(name string, data []byte) {
		if len(data) > 0 {
			part.Private = append(part.Private, layout.PrivateFile{Path: ".git/" + name, Data: data, Mode: 0o644})
		}
	}
	head, refs := s.Commit, m.Tags
	switch {
	case !isCommit(s.Commit):
		head = "ref: refs/heads/main"
	case s.Branch != "" && !strings.ContainsAny(s.Branch, " \n"):
		head, refs = "ref: refs/heads/"+s.Branch, s.Commit+" refs/heads/"+s.Branch+"\n"+refs
	}
	write("HEAD", []byte(head+"\n"))
	write("packed-refs", []byte(refs))
	if len(s.Commit) == 64 {
		write("config", []byte("[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"))
	}
	objects := []string{m.Objects}
	// Without the stored objects, git still has the original's.
	if s.History != (files.Content{}) {
		if layer, err := store.LinkedLayer(m.Objects, s.History); err == nil {
			part.Held, objects = layer, []string{layer.Dir, m.Objects}
		}
	}
	if objects = slices.DeleteFunc(objects, func(dir string) bool { return !isFolder(dir) }); len(objects) > 0 {
		write("objects/info/alternates", []byte(strings.Join(objects, "\n")+"\n"))
		write("index", m.Index)
		write("shallow", m.Shallow)
	}
}
