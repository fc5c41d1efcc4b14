package venv

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// variableName spells an index's name as the variables for its login do.
func variableName(index string) string {
	return strings.ToUpper(strings.ReplaceAll(normalize(index), "-", "_"))
}

// knownLogins gathers the index credentials in the user's variables, uv.toml, pip.conf, Poetry's auth.toml and .netrc.
func knownLogins(vars variables) logins {
	texts := slices.Collect(maps.Values(pipSettings(vars)))
	for name, value := range vars {
		if strings.HasPrefix(name, "UV_") || name == loginsVariable {
			texts = append(texts, value)
		}
	}
	named := map[string]string{}
	for index := range strings.FieldsSeq(vars["UV_INDEX"] + " " + vars["UV_DEFAULT_INDEX"] + " " + vars[loginsVariable]) {
		name, address := cutIndexName(index)
		named[name] = address
	}
	configs, _ := userConfigs(vars) // planning has reported a broken one
	for _, config := range configs {
		texts = append(texts, config.source)
		for _, index := range config.indexes() {
			named[table(index).text("name")] = table(index).text("url")
		}
	}
	found := findLogins(texts...)
	poetry := poetryLogins(vars)
	for name, address := range named {
		if login, err := url.Parse(address); err == nil && poetry[name].Password != "" {
			login.User = url.UserPassword(poetry[name].Username, poetry[name].Password)
			found = append(found, login)
		}
		for _, prefix := range []string{"UV_INDEX_" + variableName(name), "POETRY_HTTP_BASIC_" + variableName(name)} {
			if login, err := url.Parse(address); err == nil && vars[prefix+"_PASSWORD"] != "" {
				login.User = url.UserPassword(vars[prefix+"_USERNAME"], vars[prefix+"_PASSWORD"])
				found = append(found, login)
			}
		}
	}
	netrc, _ := readText(cmp.Or(vars["NETRC"], filepath.Join(vars["HOME"], ".netrc"))) // most users have none
	var host, user string
	for words := strings.Fields(netrc); len(words) > 1; words = words[1:] {
		switch words[0] {
		case "default":
			host = ""
		case "machine":
			host, user = words[1], ""
		case "login":
			user = words[1]
		case "password":
			found = append(found, &url.URL{Scheme: "https", Host: host, User: url.UserPassword(user, words[1])})
		}
	}
	return found
}

// poetryLogins reads what `poetry config http-basic.NAME` has saved, by the source's name.
func poetryLogins(vars variables) map[string]struct{ Username, Password string } {
	var auth struct {
		Basic map[string]struct{ Username, Password string } `toml:"http-basic"`
	}
	dirs := []string{vars["POETRY_CONFIG_DIR"], filepath.Join(vars.configHome(), "pypoetry"), filepath.Join(vars["HOME"], "Library", "Application Support", "pypoetry")}
	for _, dir := range dirs {
		if path := filepath.Join(dir, "auth.toml"); dir != "" && exists(path) {
			_, _ = toml.DecodeFile(path, &auth) // Poetry reports a broken one
			break
		}
	}
	return auth.Basic
}
