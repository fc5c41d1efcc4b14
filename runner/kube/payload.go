package kube

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"

	"handcar/initializer"
	"handcar/initializer/hub"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store/files"
	"handcar/venv"
)

var (
	//go:embed py/node.py
	nodeSource string
	//go:embed py/fetch.py
	fetchSource string
)

// maxPayload is Kubernetes' limit on the values of a ConfigMap.
const maxPayload = corev1.MaxSecretSize

// instructions is what node.py and fetch.py read. It holds no credentials.
type instructions struct {
	// Dir is the working directory, relative to the code.
	Dir   string         `json:"dir"`
	Local []venv.Package `json:"local,omitempty"`
	// Function names the file of an SDK function.
	Function string                     `json:"function,omitempty"`
	Fetches  map[initializer.Kind]fetch `json:"fetches,omitempty"`
}

type fetch struct {
	Hub    *hub.Place `json:"hub,omitempty"`
	Ignore []string   `json:"ignore,omitempty"`
	// Only lists a recorded model's files, and Digest covers the paths and bytes of a recorded fetch.
	Only   []string `json:"only,omitempty"`
	Digest string   `json:"digest,omitempty"`
}

// configMap holds the programs, the lock and the code.
func (b *builder) configMap() (*corev1.ConfigMap, error) {
	order := instructions{Dir: cmp.Or(b.Code.Rel, "."), Local: b.Packages.Local, Fetches: map[initializer.Kind]fetch{}}
	for _, local := range order.Local {
		if !filepath.IsLocal(local.Dir) {
			return nil, spec.Invalid("the package in %s lies outside the project, and cannot go to a cluster; give --project a folder that holds both", local.Dir)
		}
	}
	if b.Job.Function != "" {
		order.Function = b.Job.Command[1]
	}
	data := map[string]string{"node.py": nodeSource, "requirements.txt": b.requirements, "hashed.txt": strings.Join(b.Packages.Hashed, "\n")}
	for _, request := range b.Fetches {
		var err error
		if order.Fetches[request.Kind], err = b.fetchOf(request); err != nil {
			return nil, err
		}
		data["fetch.py"] = fetchSource
	}
	text, err := json.MarshalIndent(order, "", "  ")
	if err != nil {
		return nil, err
	}
	data["launch.json"] = string(text) + "\n"
	room := maxPayload
	for _, value := range data {
		room -= len(value)
	}
	code, err := b.archive(room)
	return &corev1.ConfigMap{
		TypeMeta: coreType("ConfigMap"), ObjectMeta: b.partMeta(), Immutable: new(true),
		Data: data, BinaryData: map[string][]byte{"code.tar.gz": code},
	}, err
}

func (b *builder) fetchOf(request initializer.Request) (order fetch, err error) {
	order.Ignore = request.Ignore
	if order.Hub, err = initializer.HubPlace(request); err != nil {
		return order, spec.Invalid("%s %q: %v", request.Kind, secret.PublicURL(request.URI), err)
	}
	if request.Pinned == nil {
		return order, nil
	}
	tree, err := b.Files.Tree(request.Pinned.Tree)
	if err != nil {
		return order, fmt.Errorf("the list of the recorded %s's files: %w; give --%[1]s again to take it as it is now", request.Kind, err)
	}
	if order.Hub != nil {
		order.Hub.Revision = request.Pinned.Revision
	}
	var lines []string
	for _, file := range slices.DeleteFunc(tree, files.File.IsFolder) {
		lines = append(lines, file.SHA256+" "+file.Path+"\n")
		if order.Hub != nil && request.Kind == initializer.Model {
			order.Only = append(order.Only, file.Path)
		}
	}
	slices.Sort(lines)
	order.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
	return order, nil
}

var errNoRoom = errors.New("no room")

// cramped is a buffer that ends the work as soon as it is too full.
type cramped struct {
	data bytes.Buffer
	room int
}

func (c *cramped) Write(data []byte) (int, error) {
	if c.data.Len()+len(data) > c.room {
		return 0, errNoRoom
	}
	return c.data.Write(data)
}

// archive packs the stored files, which never include ignored ones or credentials.
func (b *builder) archive(room int) ([]byte, error) {
	out := &cramped{room: room}
	compressed, _ := gzip.NewWriterLevel(out, gzip.BestCompression) // the level is valid
	archive := tar.NewWriter(compressed)
	var err error
	for _, file := range b.tree {
		if err == nil {
			err = b.addFile(archive, file)
		}
	}
	if err = errors.Join(err, archive.Close(), compressed.Close()); !errors.Is(err, errNoRoom) {
		return out.data.Bytes(), err
	}
	var largest []string
	for _, file := range slices.SortedFunc(slices.Values(b.tree), func(a, b files.File) int { return cmp.Compare(b.Size, a.Size) })[:min(3, len(b.tree))] {
		largest = append(largest, fmt.Sprintf("%s (%s)", file.Path, humanize.IBytes(uint64(file.Size))))
	}
	return nil, spec.Invalid("the code in %s is over the 1 MiB, compressed, that can go to a cluster; the largest files are %s; "+
		"list what the job does not need in .gitignore, name a smaller folder with --project, or move data to --dataset",
		b.Code.Root, strings.Join(largest, ", "))
}

func (b *builder) addFile(archive *tar.Writer, file files.File) error {
	// Python's build tools put files into zip archives, which know no time before 1980.
	header := &tar.Header{Name: file.Path, Mode: 0o755, ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	switch {
	case file.IsFolder():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case file.Symlink != "":
		header.Typeflag, header.Linkname = tar.TypeSymlink, file.Symlink
		return archive.WriteHeader(header)
	case !file.Executable:
		header.Mode = 0o644
	}
	header.Size = file.Size
	content, err := os.Open(b.Files.Path(file.SHA256))
	if err != nil {
		return err
	}
	defer content.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}

// noteWhatStays names the parts of the project that a local job would see, and this one will not.
func (b *builder) noteWhatStays() {
	if stays := b.Code.NotCode(); stays.Count > 0 {
		b.notice("ignored, large and credential files stay on this machine: %s", stays)
	}
	for _, file := range b.tree {
		if path.IsAbs(file.Symlink) || !filepath.IsLocal(path.Join(path.Dir(file.Path), file.Symlink)) {
			b.notice("the link %s leads out of the project, and what it names stays on this machine", file.Path)
		}
	}
}
