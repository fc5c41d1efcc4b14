// Package scrub searches files and streams for credentials, and masks them, so that an export or a diff
// can do without them. Package secret decides what a credential is. This one gathers the values that a
// job could have seen, reads streams of any size, and looks inside archives and compressed files.
//
// It finds a value as it was given or in a common encoding. What a job has reworded, it cannot find.
package scrub

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

// largestSettings bounds the files that are taken for something that a person wrote.
const largestSettings = 1 << 20

// Scrubber knows credentials. Once it has learnt them, it is safe for concurrent use.
type Scrubber struct{ secret.Set }

// LearnUser learns the credentials among variables, given as by os.Environ, and those with which their
// user is logged in to the Hub, W&B and the like.
func (s *Scrubber) LearnUser(environ []string) {
	s.AddEnviron(environ)
	for _, file := range secret.UserFiles(spec.ParseEnviron(environ)) {
		s.LearnFile(file, file)
	}
}

// LearnJob learns what a job was given: its settings and Secrets, its shell's variables, the logins of its
// indexes, and its project's credential files. An imported job was given none here.
func (s *Scrubber) LearnJob(home store.Home, job store.Job) error {
	config, err := prepare.ReadRunConfig(home.Job(job.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	s.LearnUser(config.Environ)
	s.AddEnviron(config.Venv.Environ(nil))
	config.Job.AddCredentials(&s.Set)
	for _, declared := range config.Job.Secrets { // with the keys that the job did not ask for
		for key, value := range declared.Data {
			s.Add(key, value)
		}
	}
	pinned, err := provenance.Of(job)
	if err != nil {
		return err
	}
	code := pinned.Code
	root := outputs.CodeDir(home.Job(job.ID), code)
	folders := []string{"."}
	for _, file := range append([]string{code.Rel + "/"}, code.Copied.First...) {
		for folder := path.Dir(file); folder != "." && filepath.IsLocal(folder); folder = path.Dir(folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		entries, _ := os.ReadDir(filepath.Join(root, folder)) // a job that never started has no copy
		for _, entry := range entries {
			if name := path.Join(folder, entry.Name()); secret.IsFile(name) {
				s.LearnFile(name, filepath.Join(root, name))
			}
		}
	}
	return nil
}

// LearnFile learns what the credential file of that name, which lies at location, holds. A file that
// cannot be read could not be read by the job either.
func (s *Scrubber) LearnFile(name, location string) {
	if info, err := os.Stat(location); err != nil || !info.Mode().IsRegular() || info.Size() > largestSettings {
		return
	}
	if content, err := os.ReadFile(location); err == nil && isText(content) {
		s.AddFile(name, content)
	}
}

// MaskFile returns the content of a text file without its credentials.
func (s *Scrubber) MaskFile(name string, content []byte) []byte {
	if len(content) > 0 && (secret.IsFile(name) || holdsOnlyCredentials(name, content)) {
		return []byte(secret.Withheld + "\n")
	}
	return secret.Replace(content, s.Find(content, secret.Likely))
}

// holdsOnlyCredentials reports whether a file is a key, or a manifest whose Secret no rule could pick out.
func holdsOnlyCredentials(name string, content []byte) bool {
	return len(content) < headSize && secret.IsKeyFile(name, content) || secret.IsSettingsFile(name) && secret.InManifest(content)
}
