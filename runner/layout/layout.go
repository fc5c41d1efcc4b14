// Package layout puts a job's inputs into its folder as writable files of its own, and tells afterwards
// which files there the job has written.
//
// The folder has a Part for the project, the dataset and the model. A part's stored files are cloned or
// copied. Where that would be slow and the host allows mounts, its bulk is instead a layer of the file
// store, which a copy-on-write mount shows beneath the job's folder. Files that are not stored get a view
// that cannot write to the original (see views.go). Either way, the folder on disk holds all that the job
// writes, and the bulk is there only while the job runs.
package layout

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"handcar/runner/mount"
	"handcar/store"
	"handcar/store/files"
)

// The folders of the parts, relative to the job's.
const (
	// Root holds the working copy under the project's own absolute path, and Code is a link to it. In the
	// jobs of early releases, Code is the working copy itself.
	Root    = "root"
	Code    = "code"
	Dataset = "workspace/dataset"
	Model   = "workspace/model"
)

func allParts() []string { return []string{Root, Code, Dataset, Model} }

// Part is what one of those folders is to hold. Its paths are relative to that folder.
type Part struct {
	Dir string
	// Origin names where the files come from. Parts of one origin share the work of laying them out.
	Origin     string
	Tree       files.Tree
	References []files.Reference
	Private    []PrivateFile
	// Essential, if set, marks the files that are always plain copies, since they are used outside the mounts too.
	Essential func(files.File) bool
	// Held, if set, is a layer that the files refer to. Close releases it.
	Held *files.Layer
}

func (p Part) isProject() bool { return p.Dir == Root || p.Dir == Code }

// PrivateFile is a file that is not in the store.
type PrivateFile struct {
	Path     string
	Data     []byte
	Mode     fs.FileMode
	Modified int64
}

// Folder is a job's folder during one attempt.
type Folder struct {
	store *files.Store
	dir   store.JobDir
	host  *Host

	// mutex guards parts, which may be laid side by side.
	mutex     sync.Mutex
	parts     []*laidPart
	namespace *mount.Namespace
	// flushing is the records that are on their way to disk.
	flushing sync.WaitGroup
}

// laidPart is a part that is in place.
type laidPart struct {
	Part
	placement
	bulk  files.Tree
	layer *files.Layer
}

// Open begins an attempt's use of the folder. The caller closes it when the job's processes are gone.
func Open(host *Host, dir store.JobDir) *Folder {
	return &Folder{store: host.store, dir: dir, host: host}
}

// isLaid reports whether an earlier attempt has filled the part's folder.
func isLaid(dir store.JobDir, part string) bool {
	folder, err := os.Open(filepath.Join(string(dir), part))
	if err != nil {
		return false
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return !errors.Is(err, io.EOF) && hasPlacement(dir, part)
}

// Lay puts a part in place. It appears whole, by rename. For a later attempt it brings back the bulk, and
// leaves the rest as the job left it.
func (f *Folder) Lay(part Part) error {
	laid := &laidPart{Part: part}
	f.mutex.Lock()
	f.parts = append(f.parts, laid)
	f.mutex.Unlock()
	rest := laid.splitBulk()
	if isLaid(f.dir, part.Dir) {
		return f.restore(laid, rest)
	}
	return f.fill(laid, rest)
}

// holdLayer finds or makes the layer of a part whose bulk is mounted.
func (f *Folder) holdLayer(part *laidPart) (err error) {
	if !part.Mounted {
		return nil
	}
	part.layer, err = f.store.Layer(part.Dir+" "+part.Origin, layerKey(part.bulk), func() (files.Tree, error) {
		tree := slices.Clone(part.bulk)
		for i := range tree {
			tree[i].Path = part.Dir + "/" + tree[i].Path
		}
		return tree, nil
	})
	if err == nil {
		part.Layer = part.layer.Dir
	}
	return err
}

func (f *Folder) path(part string) string { return filepath.Join(string(f.dir), part) }

func (f *Folder) fill(part *laidPart, rest files.Tree) error {
	dest, staging := f.path(part.Dir), f.dir.Private("placing-"+filepath.Base(part.Dir))
	// A job's results are never removed, whatever became of their record.
	if entries, _ := os.ReadDir(dest); len(entries) > 0 && part.isProject() {
		return fmt.Errorf("the record of what %s held at the start is lost; take what you need from there, and rerun the job", dest)
	}
	if err := errors.Join(files.RemoveTree(staging), files.RemoveTree(dest), os.MkdirAll(filepath.Dir(dest), 0o755)); err != nil {
		return err
	}
	part.Mounted = f.host.prefersMount(part.bulk)
	if err := f.holdLayer(part); err != nil {
		return err
	}
	part.Stamps = map[string]files.Stamp{}
	if err := f.place(part, rest, staging, func(string) bool { return true }); err != nil {
		return err
	}
	if err := part.save(f.dir, part.Dir); err != nil {
		return err
	}
	// The end of the attempt flushes it again, and reports a failure.
	f.flushing.Go(func() { _ = files.Sync(placementFile(f.dir, part.Dir)) })
	return syscall.Rename(staging, dest)
}

// place puts the part's wanted files into dest. rest is its tree without the bulk.
func (f *Folder) place(part *laidPart, rest files.Tree, dest string, wanted func(file string) bool) error {
	if !part.Mounted {
		rest = part.Tree
	}
	tree := slices.DeleteFunc(slices.Clone(rest), func(file files.File) bool { return !wanted(file.Path) })
	private := slices.DeleteFunc(slices.Clone(part.Private), func(file PrivateFile) bool { return !wanted(file.Path) })
	references := slices.DeleteFunc(slices.Clone(part.References), func(r files.Reference) bool { return !wanted(r.Path) })
	// The folders of all else are made with the tree's, which are known not to lie behind one of its links.
	tree = append(tree, foldersOfUnstored(tree, private, references)...)
	stamps, err := f.store.CopyStamped(tree, dest)
	if err != nil {
		return err
	}
	part.stampAll(tree, stamps)
	for _, file := range private {
		if err := part.write(dest, file); err != nil {
			return err
		}
	}
	return f.placeViews(part, references, dest)
}

func foldersOfUnstored(listed files.Tree, private []PrivateFile, references []files.Reference) (folders files.Tree) {
	seen := map[string]bool{"./": true}
	for _, file := range listed {
		if file.IsFolder() {
			seen[file.Path] = true
		}
	}
	add := func(file string) {
		if folder := filepath.Dir(file); !seen[folder+"/"] {
			seen[folder+"/"], folders = true, append(folders, files.Folder(folder))
		}
	}
	for _, file := range private {
		add(file.Path)
	}
	for _, reference := range references {
		add(reference.Path)
	}
	return folders
}

func (p *placement) write(dir string, file PrivateFile) error {
	if err := files.WriteNew(dir+"/"+file.Path, file.Data, file.Mode); err != nil {
		return err
	}
	return p.backdate(dir, file.Path, file.Modified)
}

// Mount shows the parts' layers and views, if they have any, to the commands that are then given to Enter.
func (f *Folder) Mount() (err error) {
	// One overlay over the whole folder lets the job rename a file from one part to another.
	whole := mount.Overlay{Dir: string(f.dir), Except: []string{f.dir.Private("")}}
	var views []mount.Overlay
	for _, part := range f.parts {
		if part.layer != nil {
			whole.Lower = append(whole.Lower, part.layer.Dir)
		}
		for _, folder := range part.Viewed {
			views = append(views, mount.Overlay{Dir: viewDir(f.dir, part.Dir, folder), Lower: []string{folder}})
		}
	}
	views = uniqueViews(views)
	if len(whole.Lower) > 0 {
		views = slices.Insert(views, 0, whole)
	}
	if len(views) == 0 {
		return nil
	}
	if f.namespace, err = mount.Start(f.store, views); err != nil {
		return fmt.Errorf("%w; `handcar rerun` lays the job's files out anew", err)
	}
	return nil
}

// Enter makes a command, not yet started, see the whole of the job's inputs.
func (f *Folder) Enter(cmd *exec.Cmd) {
	if f.namespace != nil {
		f.namespace.Enter(cmd)
	}
}

// AllowRenames lets the job's Python, which has this site-packages, rename folders of mounted files.
func (f *Folder) AllowRenames(sitePackages string) error {
	if f.namespace == nil {
		return nil
	}
	return mount.AllowRenames(sitePackages)
}

// Close ends the mounts, and frees the room of the bulk that the job has left unchanged. Bulk that one of
// the links, such as an output, leads to stays.
func (f *Folder) Close(links []string) (err error) {
	f.flushing.Wait()
	if f.namespace != nil {
		err = f.namespace.Close()
	}
	for _, part := range f.parts {
		for _, layer := range []*files.Layer{part.layer, part.Held} {
			if layer != nil {
				layer.Release()
			}
		}
		if len(part.bulk) > 0 && hasPlacement(f.dir, part.Dir) && part.Stamps != nil {
			err = errors.Join(err, f.trim(part, targetsOf(links)))
		}
	}
	return err
}
