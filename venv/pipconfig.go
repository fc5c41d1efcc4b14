package venv

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

// pipSettings returns the options that `pip install` would have, from its files and its variables.
func pipSettings(vars variables) map[string]string {
	var paths []string
	if vars["PIP_CONFIG_FILE"] != os.DevNull {
		paths = []string{filepath.Join(vars.systemConfigDir(), "pip", "pip.conf"), "/etc/pip.conf", "/Library/Application Support/pip/pip.conf"}
		if !exists(vars["PIP_CONFIG_FILE"]) {
			paths = append(paths, filepath.Join(vars["HOME"], ".pip", "pip.conf"), filepath.Join(vars.configHome(), "pip", "pip.conf"),
				filepath.Join(vars["HOME"], "Library", "Application Support", "pip", "pip.conf"))
		}
		if active := cmp.Or(vars["VIRTUAL_ENV"], vars["CONDA_PREFIX"]); active != "" {
			paths = append(paths, filepath.Join(active, "pip.conf"))
		}
		paths = append(paths, vars["PIP_CONFIG_FILE"])
	}
	options, forInstall := map[string]string{}, map[string]string{}
	add := func(into map[string]string, name, value string) {
		into[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = value
	}
	for _, path := range paths {
		sections := readINI(path)
		for name, value := range sections["global"] {
			add(options, name, value)
		}
		for name, value := range sections["install"] {
			add(forInstall, name, value)
		}
	}
	maps.Copy(options, forInstall)
	for name, value := range vars {
		if name, ok := strings.CutPrefix(name, "PIP_"); ok && value != "" {
			add(options, name, value)
		}
	}
	return options
}

// readINI reads a file of Python's configparser, by section and key. A file that is missing or malformed is empty.
func readINI(path string) map[string]map[string]string {
	text, err := readText(path)
	if err != nil {
		return nil
	}
	options := ini.LoadOptions{AllowPythonMultilineValues: true, IgnoreInlineComment: true, IgnoreContinuation: true, SkipUnrecognizableLines: true}
	file, err := ini.LoadSources(options, []byte(text))
	if err != nil {
		return nil
	}
	sections := map[string]map[string]string{}
	for _, section := range file.Sections() {
		sections[section.Name()] = map[string]string{}
		for _, key := range section.Keys() {
			sections[section.Name()][key.Name()] = strings.TrimSpace(key.Value())
		}
	}
	return sections
}
