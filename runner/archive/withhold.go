package archive

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/runner/scrub"
)

// largestMasked is the size of the largest text file in which a credential is masked. Any other file
// that holds one is left out, since masking could only corrupt it.
const largestMasked = 8 << 20

// learnCredentials includes those of the project's .env files, which scripts load for themselves.
func (e *exporter) learnCredentials(config prepare.RunConfig, environ []string) error {
	environ = slices.Concat(environ, config.Environ)
	code := e.pinned.Code
	root := outputs.CodeDir(e.Home.Job(e.Job.ID), code)
	folders := []string{"."}
	for _, file := range append([]string{code.Rel + "/"}, code.Copied.First...) {
		for folder := path.Dir(file); folder != "." && filepath.IsLocal(folder); folder = path.Dir(folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(filepath.Join(root, folder)) // a job that never started has no copy
		for _, entry := range entries {
			if entry.Type().IsRegular() && project.IsCredentials(entry.Name()) {
				text, err := os.ReadFile(filepath.Join(root, folder, entry.Name()))
				if err != nil {
					return err
				}
				environ = append(environ, scrub.Variables(string(text))...)
			}
		}
	}
	config.Environ = nil
	text, err := json.Marshal(config)
	e.scrubber = scrub.New(config.Job, environ, string(text))
	return err
}

// vet says whether a file may travel and, if not as it is, with what content.
func (e *exporter) vet(name, location string, size int64, searched bool) (masked []byte, travels bool, err error) {
	if project.IsCredentials(name) || project.IsCredentials(location) {
		e.leftOut = append(e.leftOut, name)
		return nil, false, nil
	}
	holds := false
	if searched {
		err = reading(location, func(file io.Reader) (err error) {
			holds, err = e.scrubber.Holds(file)
			return err
		})
	}
	if err != nil || !holds {
		return nil, true, err
	}
	if size <= largestMasked {
		text, err := os.ReadFile(location)
		if err != nil || utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
			e.masked = append(e.masked, name)
			return e.scrubber.Mask(text), true, err
		}
	}
	e.leftOut = append(e.leftOut, name)
	return nil, false, nil
}
