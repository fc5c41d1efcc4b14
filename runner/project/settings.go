package project

import (
	"bytes"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"handcar/spec"
	"handcar/store/files"
)

// isSettings reports whether a file's name is that of a manifest, or of an installer's settings.
func isSettings(file string) bool {
	switch name := strings.ToLower(file); path.Ext(name) {
	case ".yaml", ".yml", ".json", ".toml", ".conf":
		return true
	case ".txt", ".in":
		return strings.Contains(name, "requirements") || strings.Contains(name, "constraints")
	}
	return false
}

type verdict struct {
	Stamp  files.Stamp
	Secret bool
}

// settingsWithCredentials names the settings files that hold a Secret or a password, which are then
// treated like a .env file. Each is read only when it has changed.
func (w *walker) settingsWithCredentials() (map[string]bool, error) {
	topic := "credentials in " + w.root
	secret, verdicts := map[string]bool{}, map[string]verdict{}
	var known map[string]verdict
	for _, e := range w.entries {
		if e.ignored || e.whole || e.link != "" || e.info == nil || e.info.Size() > smallFile || !isSettings(e.path) {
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
			if found = (verdict{Secret: spec.HoldsCredentials(text)}); settled {
				found.Stamp = stamp
			}
		}
		secret[e.path], verdicts[e.path] = found.Secret, found
	}
	if maps.Equal(known, verdicts) {
		return secret, nil
	}
	return secret, w.store.Remember(topic, verdicts)
}

// markPythonWith adds to secret the scripts and notebooks that spell out one of the values.
func (w *walker) markPythonWith(values []string, secret map[string]bool) error {
	if len(values) == 0 {
		return nil
	}
	for _, e := range w.entries {
		if ending := path.Ext(e.path); ending != ".py" && ending != ".ipynb" || e.ignored || e.whole || e.link != "" || e.info == nil || e.info.Size() > largeFile {
			continue
		}
		text, err := os.ReadFile(e.source)
		if err != nil {
			return err
		}
		secret[e.path] = slices.ContainsFunc(values, func(value string) bool { return bytes.Contains(text, []byte(value)) })
	}
	return nil
}
