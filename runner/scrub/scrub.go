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
	"slices"
	"strings"

	"handcar/runner/outputs"
	"handcar/runner/prepare"
	"handcar/runner/project"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
	"handcar/store/files"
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
	return s.learnProject(home.Files(), home.Job(job.ID), pinned.Code)
}

// learnUnstored reads the credential files that are shared or over the budget.
func (s *Scrubber) learnUnstored(references []files.Reference) {
	for _, r := range references {
		if secret.IsFile(r.Path) {
			s.LearnFile(r.Path, r.Source)
		}
	}
}

// mostWritten keeps a dataset of JSON files from being read for nothing.
const mostWritten = 200

// learnWritten learns the credentials that are spelt out in the shallowest of the wanted files.
func (s *Scrubber) learnWritten(stored *files.Store, tree files.Tree, wanted func(file string) bool) {
	tree = slices.DeleteFunc(tree, func(file files.File) bool {
		return file.SHA256 == "" || file.Size > largestSettings || !wanted(file.Path)
	})
	slices.SortStableFunc(tree, func(a, b files.File) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	for _, file := range tree[:min(len(tree), mostWritten)] {
		text, _ := os.ReadFile(stored.Path(file.SHA256)) // gc may have dropped it
		for _, match := range new(secret.Set).Find(text, secret.Certain) {
			s.Add("a key in "+file.Path, string(text[match.Start:match.End]))
		}
	}
}

// learnProject reads the files that stay on this machine, since a job may print what they hold.
func (s *Scrubber) learnProject(stored *files.Store, dir store.JobDir, code project.Snapshot) error {
	contents, err := project.ContentsOf(stored, code, dir.Private(""))
	if err != nil && !errors.Is(err, files.ErrMissing) {
		return err
	}
	contents.AddCredentials(&s.Set)
	s.learnUnstored(contents.References)
	ignored, _ := stored.Tree(code.Data) // most projects have none
	s.learnWritten(stored, ignored, secret.IsSettingsFile)
	// The manifests of early releases do not hold the files, but their working copies do.
	for _, name := range append([]string{".env", path.Join(code.Rel, ".env")}, code.Copied.First...) {
		if code.Dir == "" && secret.IsFile(name) {
			s.LearnFile(name, filepath.Join(outputs.CodeDir(dir, code), name))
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
