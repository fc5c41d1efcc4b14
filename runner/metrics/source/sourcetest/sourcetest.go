// Package sourcetest helps to test readers of loggers' files, and writes small such files.
package sourcetest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Since is when the job of these tests began, in seconds.
const Since = 1000

// Found is a source.Sink that keeps everything, and the errors of reading.
type Found struct {
	// Scalars words each name's points as "step:value step:value".
	Scalars         map[string]string
	Hyperparameters map[string]string
	Times           []store.Time
	Images          []store.Image
	Runs            []source.Run
	Errors          []error
}

// NewFound returns an empty Found.
func NewFound() *Found {
	return &Found{Scalars: map[string]string{}, Hyperparameters: map[string]string{}}
}

// Scalar implements source.Sink.
func (f *Found) Scalar(run source.Run, name []byte, point store.Point) {
	f.Scalars[string(name)] = strings.TrimSpace(fmt.Sprintf("%s %d:%s", f.Scalars[string(name)], point.Step, point.Value))
	if f.Times = append(f.Times, point.Time); !slices.Contains(f.Runs, run) {
		f.Runs = append(f.Runs, run)
	}
}

// Hyperparameter implements source.Sink.
func (f *Found) Hyperparameter(_ source.Run, name, value string) { f.Hyperparameters[name] = value }

// Image implements source.Sink.
func (f *Found) Image(_ source.Run, image store.Image) { f.Images = append(f.Images, image) }

// Drain reads until there is no more.
func (f *Found) Drain(reader source.Reader, final bool) {
	for more := true; more; {
		var err error
		if more, err = reader.Read(f, final); err != nil && !slices.Contains(f.Errors, err) {
			f.Errors = append(f.Errors, err)
		}
	}
}

// Write makes a file and its folder.
func Write(t require.TestingT, path string, content []byte) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

// Read writes each version of a file in turn, and reads after each.
func Read(t require.TestingT, format source.Format, path string, versions ...[]byte) *Found {
	found := NewFound()
	var reader source.Reader
	for _, version := range versions {
		if Write(t, path, version); reader == nil {
			require.True(t, format.Matches(path), path)
			reader = format.Open(path, source.Seconds(Since))
		}
		found.Drain(reader, false)
	}
	found.Drain(reader, true)
	return found
}

// Fuzz checks that no content makes a reader panic or loop, and that a file gives the same points
// whether it is read at once or was first seen half written.
func Fuzz(f *testing.F, format source.Format, name string, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed, uint(len(seed)/2))
	}
	path := filepath.Join(f.TempDir(), name)
	f.Fuzz(func(t *testing.T, content []byte, cut uint) {
		atOnce := Read(t, format, path, content)
		inParts := Read(t, format, path, content[:cut%uint(len(content)+1)], content)
		require.Equal(t, atOnce.Scalars, inParts.Scalars)
	})
}
