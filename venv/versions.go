package venv

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/venv/conda"
)

// Versions maps the name of each package that a job could import to its version: those of its base
// environment, of its lock, and those that it installed itself. conda's packages are named conda:NAME.
func (c *Cache) Versions(rec Record) (map[string]string, error) {
	parsed, err := c.storedLock(rec.Lock)
	versions := withConda(unpin(rec.Base), rec.Conda)
	for _, entry := range parsed.Packages {
		versions[entry.Name] = strings.TrimSpace(entry.Version + " " + entry.VCS["commit-id"])
		// A local wheel can change and keep its version.
		if file := entry.wheel(); file != nil && file.Path != "" {
			versions[entry.Name] += fmt.Sprintf(" (file %.8s)", file.Hashes["sha256"])
		}
	}
	maps.Copy(versions, unpin(rec.Installed))
	return versions, err
}

// Installed lists what the job has installed in its own virtualenv, for Record.Installed.
func (o Overlay) Installed(rec Record) []string {
	versions := versionsOf(distributions(o.Site))
	for _, local := range rec.Local {
		delete(versions, normalize(local.Name))
	}
	return pins(versions)
}

func versionsOf(installed map[string]distribution) map[string]string {
	versions := map[string]string{}
	for name, found := range installed {
		versions[name] = found.version
	}
	return versions
}

// pins lists versions as name==version. As the keys of a record, some names would be taken for credentials.
func pins(versions map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		lines = append(lines, name+"=="+versions[name])
	}
	return lines
}

func unpin(lines []string) map[string]string {
	versions := map[string]string{}
	for _, line := range lines {
		name, version, _ := strings.Cut(line, "==")
		versions[name] = version
	}
	return versions
}

func withConda(versions map[string]string, stems []string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, versions)
	for _, stem := range stems {
		name, version, build := conda.SplitStem(stem)
		all["conda:"+name] = version + " " + build
	}
	return all
}

// branch is a package that was asked for by a reference that can move.
type branch struct {
	Name, Reference, Commit string
	Resolved                time.Time
}

func (b *build) noteBranches(packages lock, settled bool) {
	if settled {
		earlier, _ := b.latest(b.plan.Key) // a replay has none, and needs none
		b.env.Branches, b.env.Warnings = earlier.Branches, earlier.Warnings
		return
	}
	for _, entry := range packages.Packages {
		reference, commit := entry.VCS["requested-revision"], entry.VCS["commit-id"]
		if commit != "" && !b.plan.Recipe.Locked && (reference == "" || !strings.HasPrefix(commit, reference)) {
			b.env.Branches = append(b.env.Branches, branch{entry.Name, cmp.Or(reference, "its default branch"), commit, time.Now()})
		}
	}
}

func (e Env) branchNotices() (notices []string) {
	for _, next := range e.Branches {
		notices = append(notices, fmt.Sprintf("%s is commit %.10s of %s, looked up %s; --refresh takes the newest",
			next.Name, next.Commit, next.Reference, humanize.Time(next.Resolved)))
	}
	return notices
}
