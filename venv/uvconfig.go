package venv

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"handcar/spec"
	"handcar/store/files"
)

// uvConfig is one of uv's configuration files.
type uvConfig struct {
	table
	// whole is the file, of which a pyproject.toml gives uv only a part.
	whole        table
	path, source string
}

func parseConfig(path, text string) (config uvConfig, err error) {
	config = uvConfig{path: path, source: text}
	if _, err := toml.Decode(text, &config.table); err != nil {
		return config, spec.Invalid("%s: %s; correct the file", path, variables{}.hide(err.Error()))
	}
	if config.whole = config.table; filepath.Base(path) == "pyproject.toml" {
		config.table = config.table.table("tool.uv")
	}
	return config, nil
}

func (c uvConfig) indexes() []map[string]any { return itemsOf[map[string]any](c.get("index")) }

func (c uvConfig) defaultIndex() string {
	for _, index := range c.indexes() {
		if index["default"] == true {
			return table(index).text("url")
		}
	}
	return cmp.Or(c.text("index-url"), c.text("pip.index-url"))
}

// userConfigs reads the uv.toml of the user and of the system.
func userConfigs(vars variables) (configs []uvConfig, err error) {
	paths := []string{
		filepath.Join(vars.configHome(), "uv", "uv.toml"),
		filepath.Join(vars.systemConfigDir(), "uv", "uv.toml"),
		"/etc/uv/uv.toml",
	}
	if path := vars["UV_CONFIG_FILE"]; path != "" {
		paths = []string{path}
	} else if isTrue(vars["UV_NO_CONFIG"]) {
		return nil, nil
	}
	for _, path := range paths {
		if text, err := readText(path); err == nil {
			config, err := parseConfig(path, text)
			if err != nil {
				return nil, err
			}
			configs = append(configs, config)
		}
	}
	return configs, nil
}

func (v variables) systemConfigDir() string {
	first, _, _ := strings.Cut(v["XDG_CONFIG_DIRS"], ":")
	return cmp.Or(first, "/etc/xdg")
}

// otherSources returns the indexes of a Poetry project or a Pipfile.
func (c uvConfig) otherSources() []map[string]any {
	return slices.Concat(itemsOf[map[string]any](c.whole.get("tool.poetry.source")), itemsOf[map[string]any](c.whole.get("source")))
}

// unmatchRuntime turns the build requirements that have match-runtime into plain ones, and returns
// their names. Only `uv sync` can match them; here, expose does.
func (c uvConfig) unmatchRuntime() (names []string) {
	extra := c.table.table("extra-build-dependencies")
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		lines := itemsOf[string](extra[name])
		for _, item := range itemsOf[map[string]any](extra[name]) {
			line := table(item).text("requirement")
			if lines = append(lines, line); item["match-runtime"] == true {
				names = append(names, requirementName(line))
			}
		}
		extra[name] = lines
	}
	return names
}

// pipSourceKeys are the settings of `uv pip` that say where packages come from, as pip.conf does.
var pipSourceKeys = []string{"index-url", "extra-index-url", "index", "no-index", "find-links", "index-strategy", "keyring-provider", "torch-backend"}

// forBuild returns the file as the `uv pip` commands of a build are to read it: without their own settings,
// such as universal or no-deps, which `uv run` would not follow.
func (c uvConfig) forBuild() string {
	pip := c.table.table("pip")
	kept := pip.only(pipSourceKeys...)
	if matched := c.unmatchRuntime(); len(matched) == 0 && len(kept) == len(pip) {
		return c.source
	}
	c.table["pip"] = kept
	text, _ := toml.Marshal(c.whole) // it was TOML before
	return string(text)
}

// shadowUserConfigs points uv at the forBuild form of those of the user's files that have another.
func (w *buildDir) shadowUserConfigs() error {
	configs, err := userConfigs(w.vars)
	for _, config := range configs {
		text := config.forBuild()
		if text == config.source {
			continue
		}
		shadow := filepath.Join(w.dir, "config", files.Digest(config.path))
		path := filepath.Join(shadow, "uv", "uv.toml")
		if err := w.write(path, text); err != nil {
			return err
		}
		switch home := w.vars.configHome(); {
		case w.vars["UV_CONFIG_FILE"] != "":
			w.vars["UV_CONFIG_FILE"] = path
		case within(home, config.path):
			// git and build backends keep their settings there too.
			entries, _ := os.ReadDir(home)
			for _, entry := range entries {
				err = errors.Join(err, unlessThere(os.Symlink(filepath.Join(home, entry.Name()), filepath.Join(shadow, entry.Name()))))
			}
			w.vars["XDG_CONFIG_HOME"] = shadow
		default:
			w.vars["XDG_CONFIG_DIRS"] = shadow
			return err // uv reads only the first of the system's files
		}
	}
	return err
}
