package venv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"handcar/store/files"
)

// unknownVersion stands in where only a build, or version control, could tell.
const unknownVersion = "0+unknown"

// Package is one of the project's own packages. An overlay imports it from the job's copy.
type Package struct {
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Dir is relative to the project's root, and Roots, which go on sys.path, to Dir.
	Dir   string   `json:"dir"`
	Roots []string `json:"roots,omitempty"`
	// EntryPoints maps groups to names to targets.
	EntryPoints map[string]map[string]string `json:"entryPoints,omitempty"`
	// IfRequired leaves the package out unless the resolution has it.
	IfRequired bool `json:"ifRequired,omitempty"`
	// NeedsBuild is set when its build gives more than its files do, and Built is the stored tree of what it gave.
	NeedsBuild bool          `json:"needsBuild,omitempty"`
	Built      files.Content `json:"built,omitzero"`
	// Dependencies fingerprints those that the build names.
	Dependencies string `json:"-"`
	// Unasked is set when no requirement names the package, so that the job goes on if it has never been built and its build fails.
	Unasked bool `json:"unasked,omitempty"`
}

func (p Package) module() string { return strings.ReplaceAll(normalize(p.Name), "-", "_") }

// readPackage learns what it can without running a build backend.
func readPackage(project *pyproject) (local Package) {
	var setup string
	if project.get("project") == nil || project.get("build-system") != nil {
		for _, name := range []string{"setup.cfg", "setup.py"} {
			text, _ := readText(filepath.Join(project.dir, name)) // most have neither
			setup += text + "\n"
		}
	}
	local.Name = cmp.Or(project.text("project.name"), project.text("tool.poetry.name"), assigned(setup, "name", `[A-Za-z0-9]`))
	local.Roots = importRoots(project, setup)
	local.Version = cmp.Or(project.text("project.version"), project.text("tool.poetry.version"), assigned(setup, "version", `\d`))
	if local.Version == "" {
		local.Version = versionInCode(project, local)
	}
	groups := maps.Clone(project.table.table("project.entry-points"))
	if groups == nil {
		groups = table{}
	}
	groups["console_scripts"] = project.get("project.scripts")
	if groups["console_scripts"] == nil {
		groups["console_scripts"] = project.get("tool.poetry.scripts")
	}
	for group, entries := range groups {
		entries, _ := entries.(map[string]any)
		for name, target := range entries {
			if target, ok := target.(string); ok {
				local.addEntryPoint(group, name, target)
			}
		}
	}
	local.NeedsBuild = project.needsBuild(local.Version)
	return local
}

func (p *Package) addEntryPoint(group, name, target string) {
	if p.EntryPoints == nil {
		p.EntryPoints = map[string]map[string]string{}
	}
	if p.EntryPoints[group] == nil {
		p.EntryPoints[group] = map[string]string{}
	}
	p.EntryPoints[group][name] = target
}

// assigned finds name = "literal" in Python, or name = literal on a line of setup.cfg.
func assigned(source, name, firstCharacter string) string {
	if !strings.Contains(source, name) {
		return ""
	}
	value := `(` + firstCharacter + `[\w.+!-]*)`
	match := regexp.MustCompile(`(?m)\b` + name + `\s*(?::\s*str\s*)?=\s*["']` + value + `["'] *(?:[,)#]|$)|^` + name + ` *= *` + value + `$`).FindStringSubmatch(source)
	if match == nil {
		return ""
	}
	return match[1] + match[2]
}

func versionInCode(project *pyproject, local Package) string {
	paths := []string{project.text("tool.hatch.version.path"), project.text("tool.pdm.version.path")}
	module := local.module()
	if attribute := project.text("tool.setuptools.dynamic.version.attr"); strings.Contains(attribute, ".") {
		module = strings.ReplaceAll(attribute[:strings.LastIndex(attribute, ".")], ".", "/")
	}
	for _, root := range local.Roots {
		for _, suffix := range []string{".py", "/__init__.py", "/_version.py", "/version.py", "/__about__.py"} {
			paths = append(paths, filepath.Join(root, module+suffix))
		}
	}
	for _, path := range paths {
		text, _ := readText(filepath.Join(project.dir, path)) // these are guesses
		if version := assigned(text, "__version__", `\d`); version != "" {
			return version
		}
	}
	for _, path := range project.texts("tool.setuptools.dynamic.version.file") {
		if text, _ := readText(filepath.Join(project.dir, path)); release(text) != nil {
			return strings.TrimSpace(text)
		}
	}
	return unknownVersion
}

// importRoots returns the folders that the common build backends take packages from.
func importRoots(project *pyproject, setup string) []string {
	roots := itemsOf[string](project.table.table("tool.setuptools.package-dir")[""])
	for _, setting := range []string{
		"setuptools.packages.find.where", "uv.build-backend.module-root", "maturin.python-source", "pdm.build.package-dir",
	} {
		roots = append(roots, project.texts("tool."+setting)...)
	}
	for _, path := range project.texts("tool.hatch.build.targets.wheel.packages") {
		roots = append(roots, filepath.Dir(filepath.Clean(path)))
	}
	for _, entry := range itemsOf[map[string]any](project.get("tool.poetry.packages")) {
		roots = append(roots, table(entry).text("from"))
	}
	if strings.Contains(setup, "package_dir") {
		if match := regexp.MustCompile(`package_dir\s*=\s*(?:\{\s*(?:""|'')\s*:\s*["']|=\s*)([\w./-]+)`).FindStringSubmatch(setup); match != nil {
			roots = append(roots, match[1])
		}
	}
	for i, root := range roots {
		roots[i] = filepath.Clean(root)
	}
	slices.Sort(roots)
	switch src := filepath.Join(project.dir, "src"); {
	case len(roots) > 0:
		return slices.Compact(roots)
	case isDir(src):
		// Some projects import src itself, or keep their package beside it.
		return []string{"src", "."}
	}
	return []string{"."}
}

// completedBy adds what the build backend said of the package when the environment was resolved.
func (p Package) completedBy(built Package) Package {
	p.Name = cmp.Or(built.Name, p.Name)
	if p.Version == unknownVersion {
		p.Version = cmp.Or(built.Version, p.Version)
	}
	if p.EntryPoints == nil {
		p.EntryPoints = built.EntryPoints
	}
	return p
}

// readEggInfo takes the version and entry points that setuptools left in dir while resolving.
func (p *Package) readEggInfo(dir string) {
	for _, info := range matching(dir, []string{"*.egg-info", "*/*.egg-info"}) {
		if normalize(strings.TrimSuffix(filepath.Base(info), ".egg-info")) != normalize(p.Name) {
			continue
		}
		text, _ := readText(filepath.Join(info, "PKG-INFO")) // without it the version stays unknown
		_, rest, _ := strings.Cut(text, "\nVersion: ")
		p.Version, _, _ = strings.Cut(rest, "\n")
		for group, entries := range readINI(filepath.Join(info, "entry_points.txt")) {
			for name, target := range entries {
				p.addEntryPoint(group, name, target)
			}
		}
	}
}

// describeIn writes the metadata that importlib.metadata and pip look for.
func (p Package) describeIn(site string) error {
	if p.Name == "" {
		return nil
	}
	var entryPoints strings.Builder
	for _, group := range slices.Sorted(maps.Keys(p.EntryPoints)) {
		fmt.Fprintf(&entryPoints, "[%s]\n", group)
		for _, name := range slices.Sorted(maps.Keys(p.EntryPoints[group])) {
			fmt.Fprintf(&entryPoints, "%s = %s\n", name, p.EntryPoints[group][name])
		}
	}
	name := p.module() + "-" + strings.ReplaceAll(p.Version, "-", "_") + ".dist-info"
	if name != filepath.Base(name) {
		return fmt.Errorf("%q %q is not a package's name and version", p.Name, p.Version)
	}
	errs := []error{os.MkdirAll(filepath.Join(site, name), 0o755)}
	for file, text := range map[string]string{
		"METADATA":         coreMetadata(p.Name, p.Version),
		"entry_points.txt": entryPoints.String(),
		// With a RECORD, the job's own `pip install -e .` can replace this.
		"RECORD": fmt.Sprintf("%[1]s/METADATA,,\n%[1]s/entry_points.txt,,\n%[1]s/RECORD,,\n", name),
	} {
		errs = append(errs, os.WriteFile(filepath.Join(site, name, file), []byte(text), 0o644))
	}
	return errors.Join(errs...)
}

func coreMetadata(name, version string) string {
	return fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version)
}
