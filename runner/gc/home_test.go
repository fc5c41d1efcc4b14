package gc

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/initializer"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// testHome has records and stored files, but runs no jobs.
type testHome struct {
	*store.Store
	t *testing.T
}

func newTestHome(t *testing.T) testHome {
	s, err := store.Open(store.Home(t.TempDir()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return testHome{s, t}
}

func named(name string) spec.ID { return spec.ID{Namespace: spec.DefaultNamespace, Name: name} }

func (h testHome) record(name string, status store.Status, detail store.Detail) store.JobDir {
	h.t.Helper()
	dir := h.Home.Job(named(name))
	require.NoError(h.t, os.MkdirAll(dir.Private(""), 0o700))
	require.NoError(h.t, h.Update(store.Synced, func(tx *store.Tx) error {
		job := store.Job{ID: named(name), Status: status, Detail: detail, Control: &store.Control{}}
		_, err := tx.Insert(job, store.Submission{Spec: []byte("{}"), Manifest: []byte("{}"), Runtime: []byte("{}")})
		return err
	}))
	return dir
}

func (h testHome) dropRecord(name string) {
	h.t.Helper()
	job, err := h.Job(named(name))
	require.NoError(h.t, err)
	require.NoError(h.t, h.Update(store.Synced, func(tx *store.Tx) error { return tx.Delete(job) }))
}

// storeFile returns a stored list of one file with this text, and the path of that file in the store.
func (h testHome) storeFile(text string) (list files.Content, path string) {
	h.t.Helper()
	content, err := h.Files.Add(strings.NewReader(text))
	require.NoError(h.t, err)
	list, err = h.Files.AddTree(files.Tree{{Path: "file", Content: content}})
	require.NoError(h.t, err)
	return list, h.Files.Path(content.SHA256)
}

// withDataset is the detail of a job whose dataset is one stored file, whose path it also returns.
func (h testHome) withDataset(uri string) (detail store.Detail, path string) {
	list, path := h.storeFile("rows of " + uri)
	detail.Dataset = h.encode(initializer.Record{URI: uri, Tree: list})
	return detail, path
}

func (h testHome) encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	require.NoError(h.t, err)
	return data
}

// write makes files under root, each holding its own name.
func (h testHome) write(root string, names ...string) {
	h.t.Helper()
	for _, name := range names {
		path := filepath.Join(root, name)
		require.NoError(h.t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(h.t, os.WriteFile(path, []byte(name), 0o644))
	}
}

func (h testHome) run(options Options) Report {
	h.t.Helper()
	report, err := Run(h.Store, options)
	require.NoError(h.t, err)
	return report
}

// everything is the hardest that gc can be asked to try.
var everything = Options{MaxSize: new(int64)}
