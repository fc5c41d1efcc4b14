package project

import (
	"bytes"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"handcar/spec/secret"
	"handcar/store/files"
)

// largestSettings is the size of the largest settings file that is searched for credentials.
const largestSettings = 1 << 20

// markCredentials finds the files that stay out of the store. values are credentials that the submitting
// program may spell out.
func (w *walker) markCredentials(values []string) error {
	marked, err := w.settingsWithCredentials()
	if err != nil {
		return err
	}
	if err := w.markPythonWith(values, marked); err != nil {
		return err
	}
	// What a .env link leads to holds credentials, whatever its own name.
	for _, e := range w.entries {
		if e.link != "" && secret.IsFile(e.path) {
			marked[path.Join(path.Dir(e.path), e.link)] = true
		}
	}
	for i := range w.entries {
		e := &w.entries[i]
		e.secret = e.isFile() && (marked[e.path] || secret.IsFile(e.path) || e.outside && secret.IsFile(e.source))
	}
	return nil
}

type verdict struct {
	Stamp  files.Stamp
	Secret bool
}

// settingsWithCredentials names the settings files that hold a Secret or a password, which are then
// treated like a .env file. Each is read only when it has changed.
func (w *walker) settingsWithCredentials() (map[string]bool, error) {
	topic := "credentials in " + w.root
	marked, verdicts := map[string]bool{}, map[string]verdict{}
	var known map[string]verdict
	for _, e := range w.entries {
		if e.ignored || !e.isFile() || e.info.Size() > largestSettings || !secret.IsSettingsFile(e.path) {
			continue
		}
		if known == nil && !w.store.Recall(topic, &known) {
			known = map[string]verdict{}
		}
		found, stamp := known[e.path], files.StampOf(e.info)
		if found.Stamp != stamp {
			settled := stamp.Settled(time.Now())
			text, err := os.ReadFile(e.source)
			if err != nil {
				return nil, err
			}
			if found = (verdict{Secret: secret.InSettings(text)}); settled {
				found.Stamp = stamp
			}
		}
		marked[e.path], verdicts[e.path] = found.Secret, found
	}
	if maps.Equal(known, verdicts) {
		return marked, nil
	}
	return marked, w.store.Remember(topic, verdicts)
}

// markPythonWith marks the scripts and notebooks that spell out one of the values.
func (w *walker) markPythonWith(values []string, marked map[string]bool) error {
	if len(values) == 0 {
		return nil
	}
	for _, e := range w.entries {
		if ending := path.Ext(e.path); ending != ".py" && ending != ".ipynb" || e.ignored || !e.isFile() || e.info.Size() > largestCode {
			continue
		}
		text, err := os.ReadFile(e.source)
		if err != nil {
			return err
		}
		marked[e.path] = slices.ContainsFunc(values, func(value string) bool { return bytes.Contains(text, []byte(value)) })
	}
	return nil
}

// AddCredentials makes known what the project's credential files hold.
func (c Contents) AddCredentials(known *secret.Set) {
	for _, file := range c.Credentials {
		if secret.IsFile(file.Path) {
			known.AddFile(file.Path, file.Data)
		} else {
			known.AddText("a key in "+file.Path, string(file.Data))
		}
	}
}

// AddCredentials is that of the snapshot's Contents, and reads nothing for a project without such files.
func (s Snapshot) AddCredentials(known *secret.Set, private string) {
	if s.Copied.Count > 0 {
		m, _ := loadManifest(private) // without one, the job has no such files either
		Contents{Credentials: m.Credentials}.AddCredentials(known)
	}
}
