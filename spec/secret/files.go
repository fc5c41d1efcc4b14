package secret

import (
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// IsFile reports whether tools keep credentials at this slash-separated path: by the file's name, or
// by a folder on its way. Such a file is never exported, whatever it holds.
func IsFile(file string) bool {
	file = strings.ToLower(file)
	folders, name := path.Split(file)
	if slices.ContainsFunc(strings.Split(folders, "/"), isCredentialStore) {
		return true
	}
	switch path.Ext(name) {
	case ".example", ".sample", ".template", ".dist", ".py", ".pyx", ".sh", ".md":
		return strings.HasPrefix(name, ".env") && path.Ext(name) == ".sh"
	case ".env", ".envrc", ".netrc", ".pypirc", ".git-credentials", ".pgpass", ".s3cfg", ".boto", ".passwd-s3fs", ".databrickscfg",
		".vault-token", ".p12", ".pfx", ".ppk":
		return true
	}
	switch name {
	case "_netrc", "kaggle.json", "rclone.conf", "application_default_credentials.json", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519":
		return true
	}
	for _, ending := range [...]string{"/huggingface/token", "/huggingface/stored_tokens", "/.docker/config.json", "/.dvc/config.local", "/.streamlit/secrets.toml"} {
		if strings.HasSuffix("/"+file, ending) {
			return true
		}
	}
	return isDotenv(name) || strings.Contains(name, ".env.")
}

// isDotenv also knows .env-prod, .env_old, .env~ and an editor's .env.swp, but not .environment.yml.
func isDotenv(name string) bool {
	rest, ok := strings.CutPrefix(name, ".env")
	rest = strings.TrimPrefix(rest, "rc")
	return ok && (rest == "" || isOneOf(rest[0], ".-_~ "))
}

// IsFolder reports whether everything in a folder of this name is a credential file.
func IsFolder(name string) bool { return isCredentialStore(strings.ToLower(path.Base(name))) }

func isCredentialStore(name string) bool {
	switch name {
	case ".env", ".envs", ".secrets", ".ssh", ".aws", ".azure", ".gnupg", ".kube", ".kaggle":
		return true
	}
	return false
}

// UserFiles lists where the tools of a user with these variables keep their credentials.
func UserFiles(variables map[string]string) []string {
	home := variables["HOME"]
	hub := cmp.Or(variables["HF_HOME"], cmp.Or(variables["XDG_CACHE_HOME"], home+"/.cache")+"/huggingface")
	return []string{
		cmp.Or(variables["HF_TOKEN_PATH"], hub+"/token"), hub + "/stored_tokens",
		cmp.Or(variables["NETRC"], home+"/.netrc"), // W&B's key too
		cmp.Or(variables["AWS_SHARED_CREDENTIALS_FILE"], home+"/.aws/credentials"),
		cmp.Or(variables["KAGGLE_CONFIG_DIR"], home+"/.kaggle") + "/kaggle.json",
	}
}

// IsKeyFile reports whether a file holds nothing but the generated key that its name announces, as wandb_key.txt may.
func IsKeyFile(file string, content []byte) bool {
	value := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
	name := strings.TrimSuffix(path.Base(file), ".txt")
	return !strings.ContainsAny(value, " \t\n") && looksRandom(value) && IsCredential(name, value)
}

// AddFile makes known what a credential file holds: the values that it gives to a credential's name,
// and the generated ones under any name.
func (s *Set) AddFile(file string, content []byte) {
	text := strings.TrimPrefix(string(content), "\uFEFF")
	origin := "a key in " + path.Base(file)
	s.AddText(origin, text)
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if i := slices.Index(fields, "password"); i >= 0 && i+1 < len(fields) { // .netrc
			s.Add(origin, fields[i+1])
		}
		if len(fields) == 1 && !strings.ContainsAny(strings.TrimRight(fields[0], "="), "=:") && looksRandom(fields[0]) {
			s.Add(origin, fields[0])
		}
	}
	for _, pair := range assignment().FindAllStringSubmatch(text, -1) {
		// A hash under an ordinary name is a revision or an identifier.
		name, value := pair[1], strings.TrimSpace(pair[2]+pair[3]+pair[4])
		if IsCredential(name, value) || every(value, isAlphanumeric) && !isHex(value) && looksRandom(value) {
			s.Add(name, value)
		}
	}
}

var (
	// assignment reads a line of a .env, INI, YAML or JSON file.
	assignment = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([\w.-]+)"?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|(\S+(?: +[^\s#]\S*)*))`)
	})
	secretKind = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\bkind["']?\s*:\s*["']?Secret\b`) })
	// statedVariable matches a container's variable that has a value of its own, with the two keys in either order.
	statedVariable = sync.OnceValue(func() *regexp.Regexp {
		const name, value, between = `\bname["']?\s*:\s*["']?(\w+)["']?`, `\bvalue["']?\s*:\s*["']?([^\s,"'}]*)["']?`, `(?:\s|,|#.*)*["']?`
		return regexp.MustCompile(name + between + value + `|` + value + between + name)
	})
)

// IsSettingsFile reports whether a file's name is that of a manifest, or of an installer's settings.
func IsSettingsFile(file string) bool {
	switch name := strings.ToLower(file); path.Ext(name) {
	case ".yaml", ".yml", ".json", ".toml", ".conf":
		return true
	case ".txt", ".in":
		return strings.Contains(name, "requirements") || strings.Contains(name, "constraints")
	}
	return false
}

// InSettings reports whether a settings file has a password in a URL, or is a manifest with a credential.
func InSettings(text []byte) bool {
	isPassword := func(m Match) bool { return m.Certainty >= Likely && m.End < len(text) && text[m.End] == '@' }
	return slices.ContainsFunc(findInURLs(nil, text), isPassword) || InManifest(text)
}

// InManifest reports whether text is a Kubernetes manifest with a Secret or a credential's value. It
// goes by the text, since the file need not be valid.
func InManifest(text []byte) bool {
	if !bytes.Contains(text, []byte("apiVersion")) {
		return false
	}
	return secretKind().Match(text) || slices.ContainsFunc(statedVariable().FindAllStringSubmatch(string(text), -1), func(match []string) bool {
		return IsCredential(match[1]+match[4], match[2]+match[3])
	})
}
