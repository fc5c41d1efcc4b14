package venv

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

// indexes says where packages come from, in pip's terms.
type indexes struct {
	Default     string   `json:"default,omitempty"`
	Extra       []string `json:"extra,omitempty"`
	FindLinks   []string `json:"findLinks,omitempty"`
	Trusted     []string `json:"trusted,omitempty"`
	None        bool     `json:"none,omitempty"`
	Prereleases bool     `json:"prereleases,omitempty"`
	NoIsolation bool     `json:"noIsolation,omitempty"`
}

// settings is the user's configuration of uv and pip, and the job's, as uv is to get it.
type settings struct {
	// Vars are the variables that decide what uv installs.
	Vars    variables `json:"vars,omitempty"`
	NoIndex bool      `json:"noIndex,omitempty"`
	// Folders maps the wheel folders that the project's configuration names to where they are.
	Folders map[string]string `json:"folders,omitempty"`
	// Unisolated is set when some package is to be built with the job's own packages alone. Matched are
	// the build requirements that must have the job's version.
	Unisolated bool     `json:"unisolated,omitempty"`
	Matched    []string `json:"matched,omitempty"`
	// ConfigIndex is the default index that one of uv's files names.
	ConfigIndex string `json:"configIndex,omitempty"`
	// HasUV is set when the submitter's PATH has uv.
	HasUV bool `json:"hasUv,omitempty"`
	// Digest covers all this, the user's uv.toml and the files in wheel folders, but no credential.
	Digest string `json:"digest,omitempty"`
}

// decidesContent reports whether a variable of uv's belongs in the key.
func decidesContent(name string) bool {
	switch name {
	case "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY", "UV_TORCH_BACKEND",
		"UV_RESOLUTION", "UV_PRERELEASE", "UV_FORK_STRATEGY", "UV_EXCLUDE_NEWER", "UV_NO_SOURCES", "UV_NO_CONFIG", "UV_CONFIG_FILE",
		"UV_NO_BINARY", "UV_NO_BINARY_PACKAGE", "UV_NO_BUILD", "UV_NO_BUILD_PACKAGE", "UV_BUILD_CONSTRAINT", "UV_GIT_LFS",
		"UV_NO_BUILD_ISOLATION":
		return true
	}
	return false
}

// decidesTransport reports whether a variable of uv's only says how to connect.
func decidesTransport(name string) bool {
	return strings.HasPrefix(name, "UV_HTTP_") || strings.HasPrefix(name, "UV_CONCURRENT_") ||
		strings.HasSuffix(name, "_USERNAME") || strings.HasSuffix(name, "_PASSWORD") ||
		slices.Contains([]string{
			"UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_TLS_CA_STORE", "UV_INSECURE_HOST", "UV_KEYRING_PROVIDER", "UV_CREDENTIALS_DIR", "UV_OFFLINE",
		}, name)
}

// loginsVariable carries a plan's index addresses, with their names and credentials.
const loginsVariable = "HANDCAR_INDEX_LOGINS"

// Environ adds the plan's indexes, with their credentials, to an environment for Wheels.
func (p Plan) Environ(environ []string) []string {
	var addresses []string
	for _, login := range findLogins(p.loginTexts()...) {
		addresses = append(addresses, login.String())
	}
	for path, text := range p.Recipe.Texts {
		config, _ := parseConfig(path, text) // one that is not TOML names no index
		for _, index := range slices.Concat(config.indexes(), config.otherSources()) {
			addresses = append(addresses, table(index).text("name")+"="+table(index).text("url"))
		}
	}
	return slices.Concat(environ, spec.Environ(p.Settings.Vars), []string{loginsVariable + "=" + strings.Join(addresses, " ")})
}

// loginTexts returns the texts of the plan that may hold a URL with a password.
func (p Plan) loginTexts() []string {
	texts := slices.Concat(p.Recipe.Lines, p.Recipe.Alone, p.Recipe.Constraints, p.Recipe.Overrides, spec.Environ(p.Settings.Vars), slices.Collect(maps.Values(p.Recipe.Texts)))
	if p.Replay != nil {
		texts = append(texts, p.Replay.Logins...)
	}
	return slices.DeleteFunc(texts, func(text string) bool { return !strings.Contains(text, "://") })
}

// addConfig freezes the nearest uv.toml or [tool.uv], as uv would find it.
func (p *planner) addConfig() error {
	start := p.searchDirs()[0]
	declared := p.recipe.Declared || p.recipe.Foreign.File != ""
	if declared {
		start = filepath.Join(p.req.Project, p.recipe.Dir)
	}
	for dir := range upward(start) {
		path := filepath.Join(dir, "uv.toml")
		text, err := readText(path)
		if err != nil {
			project, err := p.pyproject(dir)
			if err != nil {
				return err
			}
			if project.get("tool.uv") == nil {
				continue
			}
			path = project.path()
			text, _ = (&pyproject{table: table{"tool": map[string]any{"uv": project.get("tool.uv")}}}).reduced("") // it was TOML before
		}
		if _, frozen := p.recipe.Texts[p.rel(path)]; !frozen && !p.added[dir] || filepath.Base(path) == "uv.toml" {
			p.recipe.Texts[p.rel(path)] = text
		}
		if !declared {
			p.recipe.Dir = p.rel(dir)
		}
		break
	}
	return nil
}

// settings merges, strongest first: flags, requirement files, uv's variables and files, pip's.
func (p *planner) settings() (settings, error) {
	set := settings{Vars: variables{}, Folders: map[string]string{}}
	set.HasUV = p.vars.lookPath("uv") != ""
	for name, value := range p.vars {
		if decidesContent(name) && value != "" {
			set.Vars[name] = value
		}
	}
	for _, name := range []string{"UV_CONFIG_FILE", "UV_BUILD_CONSTRAINT"} {
		if path := set.Vars[name]; path != "" && !strings.Contains(path, " ") {
			set.Vars[name], p.vars[name] = absolute(p.req.Dir, path), absolute(p.req.Dir, path)
		}
	}
	configs, err := userConfigs(p.vars)
	if err != nil {
		return set, err
	}
	var decisive []any
	for _, config := range configs {
		decisive = append(decisive, p.vars.hide(config.source))
	}
	for _, path := range slices.Sorted(maps.Keys(p.recipe.Texts)) {
		if text := p.recipe.Texts[path]; filepath.Base(path) == "uv.toml" || filepath.Ext(path) == ".toml" && strings.Contains(text, "[tool.uv") {
			config, err := parseConfig(filepath.Join(p.req.Project, path), text)
			if err != nil {
				return set, err
			}
			configs = append(configs, config)
		}
	}
	if strategy := p.req.Python.IndexStrategy; strategy != "" {
		set.Vars["UV_INDEX_STRATEGY"] = strategy
	}
	if p.recipe.Index.NoIsolation {
		set.Vars["UV_NO_BUILD_ISOLATION"] = "1"
	}
	set.Unisolated = isTrue(set.Vars["UV_NO_BUILD_ISOLATION"])
	for _, config := range configs {
		set.ConfigIndex = cmp.Or(config.defaultIndex(), set.ConfigIndex)
		set.Unisolated = set.Unisolated || config.get("no-build-isolation") == true || config.get("no-build-isolation-package") != nil
		set.Matched = append(set.Matched, config.unmatchRuntime()...)
		places := slices.Concat(config.texts("find-links"), config.texts("pip.find-links"))
		for _, index := range config.indexes() {
			places = append(places, table(index).text("url"))
		}
		for _, place := range places {
			if path, local := localPath(place); local && path != "" {
				path = absolute(filepath.Dir(config.path), path)
				set.Folders[p.rel(path)] = path
				decisive = append(decisive, folderStamps(path))
			}
		}
	}

	pip, asked := pipSettings(p.vars), p.recipe.Index
	if urls := p.req.Python.IndexURLs; len(urls) > 0 {
		asked.Default, asked.Extra = urls[0], slices.Concat(urls[1:], asked.Extra)
	}
	if asked.Default == "" && set.Vars["UV_DEFAULT_INDEX"]+set.Vars["UV_INDEX_URL"]+set.ConfigIndex == "" {
		asked.Default = pip["index-url"]
	}
	if asked.Default != "" {
		set.Vars["UV_DEFAULT_INDEX"] = p.address(asked.Default)
		delete(set.Vars, "UV_INDEX_URL")
	}
	var extra []string
	for _, address := range slices.Concat(asked.Extra, strings.Fields(set.Vars["UV_INDEX"]), strings.Fields(pip["extra-index-url"])) {
		extra = append(extra, p.address(address))
	}
	set.put("UV_INDEX", " ", extra)
	set.put("UV_INSECURE_HOST", " ", asked.Trusted)
	if asked.Prereleases || isTrue(pip["pre"]) {
		set.Vars["UV_PRERELEASE"] = "allow"
	}
	set.NoIndex = asked.None || isTrue(pip["no-index"])

	var links []string
	ambient := slices.Concat(strings.Split(p.vars["UV_FIND_LINKS"], ","), strings.Fields(pip["find-links"]))
	for i, place := range slices.Concat(p.req.Python.FindLinks, asked.FindLinks, ambient) {
		if place == "" {
			continue
		}
		if path, local := localPath(place); local {
			path = absolute(p.req.Dir, path)
			if i < len(p.req.Python.FindLinks) && !exists(path) {
				return set, spec.Invalid("--find-links %s: no such folder; name one that holds wheels, or a URL", place)
			}
			// pip passes over a missing folder, where uv fails.
			stamps := folderStamps(path)
			if len(stamps) == 0 {
				continue
			}
			decisive = append(decisive, stamps)
		}
		links = append(links, p.address(place))
	}
	set.put("UV_FIND_LINKS", ",", links)
	if set.Vars["UV_TORCH_BACKEND"] == "auto" {
		driver, _ := os.ReadFile("/sys/module/nvidia/version") // no file, no driver
		decisive = append(decisive, driver)
	}
	set.Digest = files.Digest(p.vars.hideAll(spec.Environ(set.Vars)), set.NoIndex, decisive)
	return set, nil
}

func (s settings) put(name, separator string, values []string) {
	if len(values) > 0 {
		s.Vars[name] = strings.Join(values, separator)
	}
}

// address turns a path into a URL that means the same from any folder.
func (p *planner) address(place string) string {
	if path, local := localPath(place); local {
		return fileURL(absolute(p.req.Dir, path))
	}
	return place
}

// folderStamps stands for the content of a wheel folder, which is too large to read on every run.
func folderStamps(dir string) map[string]files.Stamp {
	entries, err := os.ReadDir(dir)
	if err != nil && exists(dir) {
		return map[string]files.Stamp{"": stampOf(dir)}
	}
	stamps := map[string]files.Stamp{}
	for _, entry := range entries {
		if isArchive(entry.Name()) {
			stamps[entry.Name()] = stampOf(filepath.Join(dir, entry.Name()))
		}
	}
	return stamps
}
