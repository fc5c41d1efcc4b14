package venv

import (
	"path/filepath"
	"slices"
	"strings"

	"handcar/store/files"
)

// A setup.py may take its dependencies from any file or variable, and an environment's key covers only the usual
// files. The package's build sees all of them, so its metadata tells when the environment is out of date.

// dependenciesOf fingerprints what an installed package requires.
func dependenciesOf(installed distribution) string {
	text, _ := readText(filepath.Join(installed.info, "METADATA")) // an egg has none
	header, _, _ := strings.Cut(text, "\n\n")
	lines := slices.DeleteFunc(strings.Split(header, "\n"), func(line string) bool { return !strings.HasPrefix(line, "Requires-Dist:") })
	slices.Sort(lines)
	return files.Digest(lines)
}

// outdated reports whether a package's build names other dependencies than its first one did with this
// environment's lock. It remembers those of a first build, and all if renew is set.
func (c *Cache) outdated(plan Plan, env Env, renew bool) (bool, error) {
	for _, local := range env.Record.Local {
		if plan.Replay != nil || local.Dependencies == "" || !slices.Contains(plan.Recipe.Copied, local.Dir) {
			continue
		}
		topic, first := "dependencies "+files.Digest(plan.Key, env.Record.Lock, local.Dir), ""
		if renew || !c.store.Recall(topic, &first) {
			if err := c.store.Remember(topic, local.Dependencies); err != nil {
				return false, err
			}
		} else if first != local.Dependencies {
			return true, nil
		}
	}
	return false, nil
}
