package venv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/spec"
	"handcar/venv/declaration"
)

// export reads the recipe's foreign declaration in the build folder, and lets uv reach its indexes.
func (b *build) export(ctx context.Context, r recipe) (set declaration.Set, err error) {
	path := filepath.Join(b.work.root, r.Foreign.File)
	switch r.Foreign.Kind {
	case kindPoetry:
		set, err = b.exportPoetry(ctx, r.Foreign)
	case kindPipfile:
		var pipfile declaration.Pipfile
		pipfile, err = readPipfile(r.Texts[filepath.Join(filepath.Dir(r.Foreign.File), "Pipfile")], filepath.Dir(path), r.Foreign.Groups, b.work.vars)
		set = pipfile.Set
	default:
		set, err = exportPylock(path, r.Foreign)
	}
	b.useIndexes(&set)
	return set, err
}

func exportPylock(path string, f foreign) (declaration.Set, error) {
	text, err := readText(path)
	if err != nil {
		return declaration.Set{}, err
	}
	set, err := declaration.ReadPylock(text, f.Extras, f.Groups)
	for _, line := range f.Declared {
		if name := requirementName(line); err == nil && !set.Has(name) && !strings.Contains(line, ";") {
			err = fmt.Errorf("it is stale, and lacks %s of pyproject.toml; export it again, or give -r pyproject.toml", name)
		}
	}
	set.Constraints = f.Declared
	return set, err
}

// exportPoetry has Poetry read its own files. uv fetches it from the user's index or, failing that, from the job's.
func (b *build) exportPoetry(ctx context.Context, f foreign) (set declaration.Set, err error) {
	python := b.plan.Python
	if needed, _ := parseSpecifier(declaration.PoetryPython); !needed.allows(python.Version) {
		if python, err = b.findPython(pythonQuery{Requires: declaration.PoetryPython, RequiredBy: "Poetry"}, "/", b.environ, false); err != nil {
			return set, err
		}
	}
	question, _ := json.Marshal(declaration.PoetryQuestion{ // plain data always encodes
		Dir: filepath.Join(b.work.root, filepath.Dir(f.File)), Python: b.plan.Python.Version, Extras: f.Extras, Groups: f.Groups,
		ForLinux: slices.Contains(b.work.flags, "--python-platform"),
	})
	script := filepath.Join(b.work.dir, "poetry_export.py")
	if err := os.WriteFile(script, []byte(declaration.PoetryExporter), 0o600); err != nil {
		return set, err
	}
	ambient, err := b.newPlanner(Request{Project: "/", Environ: spec.Environ(b.environ)}).settings()
	if err != nil {
		return set, err
	}
	for _, source := range []settings{ambient, b.plan.Settings} {
		tool := b.newBuildDir(b.work.dir, Plan{Settings: source, Offline: b.plan.Offline}, b.environ, b.log)
		tool.vars["UV_CACHE_DIR"], tool.vars["PYTHONDONTWRITEBYTECODE"] = b.work.vars["UV_CACHE_DIR"], ""
		tool.uv, tool.cwd = b.work.uv, b.work.dir
		args := append([]string{"tool", "run", "--quiet", "--python", python.Path, "--from", declaration.PoetryRelease}, tool.flags...)
		tool.vars["UV_TOOL_DIR"] = filepath.Join(b.work.dir, "tools") // not the user's own Poetry, which may be any version
		if _, err = tool.run(ctx, b.log, append(args, "python", "-c", "")...); err != nil {
			continue
		}
		var output bytes.Buffer
		command := exec.CommandContext(ctx, tool.uv, append(args, "python", script, string(question))...)
		command.Dir, command.Env, command.Stdout = tool.cwd, spec.Environ(tool.vars), &output
		if err := runLogged(ctx, command, newMaskedLog(b.log, b.work.vars, b.work.logins)); err != nil {
			return set, err
		}
		return set, json.Unmarshal(output.Bytes(), &set)
	}
	return set, fmt.Errorf("fetching Poetry, to read it: %w; make it available on your index, or give the result of `poetry export` with -r", err)
}

// isPublic reports whether an index is the one that pip uses when none is configured.
func (p Interpreter) isPublic(index string) bool {
	return index == "" || strings.TrimRight(index, "/") == strings.TrimRight(p.PipIndex, "/")
}

// useIndexes puts the user's own default in place of the public index, and tells uv the logins and the order of search.
func (b *build) useIndexes(set *declaration.Set) {
	vars := b.work.vars
	// Where no other index is searched, the public one is left to uv, which knows the user's extra indexes and wheel folders.
	others := slices.ContainsFunc(set.Indexes, func(index declaration.Index) bool { return index.Searched && !b.plan.Python.isPublic(index.URL) })
	var indexes []declaration.Index
	var searched []string
	for _, index := range set.Indexes {
		if b.plan.Python.isPublic(index.URL) {
			if !others {
				continue
			}
			_, index.URL = cutIndexName(cmp.Or(vars["UV_DEFAULT_INDEX"], vars["UV_INDEX_URL"], b.plan.Settings.ConfigIndex, b.plan.Python.PipIndex))
		}
		if address, err := url.Parse(index.URL); err == nil {
			if index.Username != "" {
				address.User = url.UserPassword(index.Username, index.Password)
			}
			if login := *address; login.User != nil {
				prefix := "UV_INDEX_" + variableName(index.Name)
				vars[prefix+"_USERNAME"] = login.User.Username()
				vars[prefix+"_PASSWORD"], _ = login.User.Password()
				address.User = nil
				b.work.logins, index.URL = append(logins{&login}, b.work.logins...), address.String()
			}
		}
		if indexes = append(indexes, index); index.Searched {
			searched = append(searched, normalize(index.Name)+"="+index.URL)
		}
	}
	set.Indexes = indexes
	settings{Vars: vars}.put("UV_INDEX", " ", append(searched, strings.Fields(vars["UV_INDEX"])...))
}

// lockedPart asks for the files of the exported lock, except those that a base environment has in the same version.
func (r resolution) lockedPart() resolution {
	part := resolution{recipe: recipe{Foreign: r.Foreign, Options: r.Options}, Exported: r.Exported, NoDeps: true}
	part.Exported.Requirements = slices.DeleteFunc(slices.Clone(r.Exported.Requirements), func(next declaration.Requirement) bool {
		return next.Specifier != "" && r.has(next.Name+next.Specifier)
	})
	return part
}

const (
	// listingIndex names the index that lists the files of a pylock.toml.
	listingIndex = "handcar-locked-files"
	// exportedName is the name that uv knows an exported declaration by.
	exportedName = "handcar-declaration"
)

// writeExported writes an exported declaration as a pyproject.toml, the one input of uv's that ties a package to
// an index. It returns that file, and the local packages.
func (b *build) writeExported(r resolution) (file string, paths []pathRequirement, err error) {
	if len(r.Exported.Requirements) == 0 {
		return "", nil, nil
	}
	listing := filepath.Join(b.work.dir, "listing")
	indexes := []table{{"name": listingIndex, "url": fileURL(listing), "explicit": true}}
	for _, index := range r.Exported.Indexes {
		indexes = append(indexes, table{"name": normalize(index.Name), "url": index.URL, "explicit": true})
	}
	lines, sources, pages := []string{}, map[string][]table{}, map[string]string{}
	for _, next := range r.Exported.Requirements {
		if next.Path != "" {
			path := b.recipePath(r.Foreign, next.Path)
			wired := slices.ContainsFunc(b.plan.Local, func(local Package) bool { return local.Dir == path })
			paths = append(paths, pathRequirement{Path: path, Extras: next.ExtrasSuffix(), Marker: next.Marker, Editable: wired})
			continue
		}
		for _, file := range next.Files {
			next.Index = listingIndex
			pages[next.Name] += b.link(r.Foreign, file)
		}
		lines = append(lines, next.String())
		source := table{"index": normalize(next.Index)}
		if next.Marker != "" {
			source["marker"] = next.Marker
		}
		known := slices.ContainsFunc(indexes, func(index table) bool { return index["name"] == source["index"] })
		if known && next.URL == "" {
			sources[next.Name] = addSource(sources[next.Name], source)
		}
	}
	for name, page := range pages {
		if err := b.work.write(filepath.Join(listing, name, "index.html"), page); err != nil {
			return "", nil, err
		}
	}
	text, err := toml.Marshal(table{
		"project": table{"name": exportedName, "version": "0", "dependencies": lines},
		"tool":    table{"uv": table{"index": indexes, "sources": sources}},
	})
	if err != nil {
		return "", nil, err
	}
	file, err = b.work.input("exported/pyproject.toml", []string{string(text)})
	return file, paths, err
}

// addSource adds one of a package's sources. uv refuses two whose markers overlap, so those of one index are joined.
func addSource(sources []table, added table) []table {
	for _, source := range sources {
		if source["index"] != added["index"] {
			continue
		}
		if source["marker"] == nil || added["marker"] == nil {
			delete(source, "marker")
		} else {
			source["marker"] = fmt.Sprintf("(%s) or (%s)", source["marker"], added["marker"])
		}
		return sources
	}
	return append(sources, added)
}

// recipePath turns a path of the declaration into one of the recipe.
func (b *build) recipePath(f foreign, path string) string {
	path = absolute(filepath.Join(b.work.root, filepath.Dir(f.File)), path)
	if frozen, ok := f.Paths[path]; ok {
		return frozen
	}
	rel, _ := filepath.Rel(b.work.root, path) // both are absolute
	return rel
}

// link is a file's line on a page of a package index (PEP 503).
func (b *build) link(f foreign, file declaration.File) string {
	address := b.work.logins.authorize(file.URL)
	if file.Path != "" {
		address = fileURL(filepath.Join(b.work.root, b.recipePath(f, file.Path)))
	}
	if file.SHA256 != "" {
		address += "#sha256=" + file.SHA256
	}
	return fmt.Sprintf("<a href=\"%s\">%s</a>\n", html.EscapeString(address), html.EscapeString(file.Name))
}
