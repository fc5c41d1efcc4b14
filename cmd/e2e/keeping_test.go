package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
	"handcar/runner/archive"
	"handcar/runner/provenance"
	"handcar/venv/indextest"
)

// workbench is a sandbox with uv, a package index and a Hub.
type workbench struct {
	*sandbox
	index *indextest.Index
	hub   *hubtest.Hub
}

func newWorkbench(t *testing.T) workbench {
	w := workbench{newSandbox(t), indextest.Start(t), hubtest.Start()}
	t.Cleanup(w.hub.Close)
	w.prependPath(indextest.UVDir(t))
	w.setenv("UV_DEFAULT_INDEX", w.index.URL)
	w.setenv("HF_ENDPOINT", w.hub.URL)
	return w
}

func (w workbench) publishModel(weights string) (commit string) {
	return w.hub.Commit("org/tiny", "main", map[string]string{"config.json": "{}", "model.safetensors": weights})
}

func (w workbench) requestsSoFar() int { return w.index.Requests() + len(w.hub.Requests()) }

// newBareMachine has Handcar and Python on its PATH, and no uv.
func newBareMachine(t *testing.T) *sandbox {
	s := newSandbox(t)
	bin := s.outside("bin")
	require.NoError(t, os.Mkdir(bin, 0o755))
	require.NoError(t, os.Symlink(filepath.Join(pythonDir, "python3"), filepath.Join(bin, "python3")))
	s.setenv("PATH", bin)
	return s
}

func (s *sandbox) provenance(name string) provenance.Pins {
	s.t.Helper()
	pinned, err := provenance.Of(s.get(name))
	require.NoError(s.t, err)
	return pinned
}

// exported returns the path of the job's archive.
func (s *sandbox) exported(name string, flags ...string) string {
	s.t.Helper()
	path := s.outside(name + ".tar")
	s.ok(append([]string{"export", name, "--to", path}, flags...)...)
	return path
}

// holdings lists every file of the home, but for the database and the locks.
func (s *sandbox) holdings() (paths []string) {
	s.t.Helper()
	require.NoError(s.t, filepath.WalkDir(s.home, func(path string, entry fs.DirEntry, err error) error {
		rel := strings.TrimPrefix(path, s.home+"/")
		isBare := entry != nil && entry.IsDir() && (rel == "files" || rel == "files/tmp")
		if !isBare && !strings.HasPrefix(rel, "handcar.db") && !strings.HasPrefix(rel, "locks/") {
			paths = append(paths, rel)
		}
		return err
	}))
	return paths
}

// tarMember is a member of a tar file, as the standard library reads it.
type tarMember struct {
	tar.Header
	content string
}

func (s *sandbox) untar(path string) (members []tarMember) {
	s.t.Helper()
	reader := tar.NewReader(strings.NewReader(s.read(path)))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		require.NoError(s.t, err)
		content, err := io.ReadAll(reader)
		require.NoError(s.t, err)
		members = append(members, tarMember{*header, string(content)})
	}
}

func (s *sandbox) contentsOf(path string) map[string]string {
	contents := map[string]string{}
	for _, member := range s.untar(path) {
		contents[member.Name] = member.content
	}
	return contents
}

func (s *sandbox) retar(members []tarMember) string {
	s.t.Helper()
	var data bytes.Buffer
	writer := tar.NewWriter(&data)
	for _, member := range members {
		member.Size, member.Format = int64(len(member.content)), tar.FormatUnknown
		require.NoError(s.t, writer.WriteHeader(&member.Header))
		_, err := io.WriteString(writer, member.content)
		require.NoError(s.t, err)
	}
	require.NoError(s.t, writer.Close())
	return data.String()
}

// reseal makes an archive whose header and hashes are right for its edited contents.
func (s *sandbox) reseal(contents map[string]string) string {
	s.t.Helper()
	members := []archive.Member{archive.Bytes("job.json", []byte(contents["job.json"]))}
	for name, content := range contents {
		if name != "job.json" && name != "handcar.json" && name != "SHA256SUMS" {
			members = append(members, archive.Bytes(name, []byte(content)))
		}
	}
	var data bytes.Buffer
	_, err := archive.Write(&data, members)
	require.NoError(s.t, err)
	return data.String()
}
