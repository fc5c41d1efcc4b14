package venv

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// Missing lists what building the plan would have to download. It makes no connection.
func (c *Cache) Missing(plan Plan) (missing []string) {
	if _, ok := c.Lookup(plan); ok {
		return nil
	}
	missing = c.missingConda(plan)
	if _, carried := c.carriedUV(plan); !carried && plan.Recipe.asks() && !plan.Settings.HasUV && !exists(filepath.Join(c.tools, ownUVDir, "uv")) {
		missing = append(missing, "uv")
	}
	rec, settled := c.earlier(plan)
	unresolved := plan.Recipe
	if settled {
		unresolved = recipe{}
	} else if plan.Replay != nil && !plan.Replay.Relock {
		rec, settled, unresolved = plan.Replay.Record, true, plan.Replay.Added
	}
	if settled {
		needs, _ := c.Needs(rec) // storedLock reports the same
		packages, err := c.storedLock(rec.Lock)
		if err != nil {
			missing = append(missing, "the package lock")
		}
		kept := wheelsIn(needs)
		for _, entry := range packages.Packages {
			if _, stored := c.storedWheel(entry, kept); !stored && !c.downloaded(entry.Name, entry.Version+"-*") {
				missing = append(missing, "package "+entry.String())
			}
		}
	}
	// Dependencies of these are unknown until they are resolved; uv then names the first that it lacks.
	for _, line := range unresolved.named() {
		name := requirementName(line)
		inBase := plan.Python.Base != nil && plan.Python.Base.Packages[name] != ""
		if name != "" && !strings.Contains(line, ";") && !inBase && !c.downloaded(name, "*") && !plan.inFolders(name) {
			line, _, _ = strings.Cut(line, " --")
			missing = append(missing, "package "+variables{}.hide(strings.TrimSpace(line)))
		}
	}
	return missing
}

// named returns the requirements that the recipe gives by name.
func (r recipe) named() []string {
	lines := slices.Clone(r.Lines)
	if r.Declared {
		var project table
		_, _ = toml.Decode(r.Texts[filepath.Join(r.Dir, "pyproject.toml")], &project) // it was TOML at submit
		for _, line := range project.texts("project.dependencies") {
			if project.table("tool.uv.sources")[requirementName(line)] == nil && !strings.Contains(line, rootURL) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// downloaded reports whether uv's cache holds an unpacked wheel of the package, or its source.
func (c *Cache) downloaded(name, wheel string) bool {
	patterns := []string{"wheels-v*/*/" + name + "/" + wheel, "wheels-v*/*/*/" + name + "/" + wheel}
	if wheel == "*" {
		patterns = append(patterns, "sdists-v*/*/"+name+"/*", "sdists-v*/*/*/"+name+"/*")
	}
	return slices.ContainsFunc(matching(filepath.Join(c.tools, downloadsDir), patterns), isDir)
}

// inFolders reports whether a wheel folder, or an index that is a folder, has the package.
func (p Plan) inFolders(name string) bool {
	vars := p.Settings.Vars
	places := slices.Concat(strings.Split(vars["UV_FIND_LINKS"], ","), strings.Fields(vars["UV_DEFAULT_INDEX"]+" "+vars["UV_INDEX"]))
	for _, place := range slices.AppendSeq(places, maps.Values(p.Settings.Folders)) {
		path, _ := localPath(place)
		entries, _ := os.ReadDir(path) // a URL lists nothing
		if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return strings.HasPrefix(normalize(entry.Name())+"-", name+"-") }) {
			return true
		}
	}
	return false
}
