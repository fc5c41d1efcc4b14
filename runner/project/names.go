package project

import (
	"path"
	"slices"
	"strings"
)

// IsCredentials reports whether a file of this name holds credentials, which are never stored or exported.
func IsCredentials(file string) bool {
	name := strings.ToLower(path.Base(file))
	switch path.Ext(name) {
	case ".example", ".sample", ".template", ".dist":
		return false
	case ".env", ".envrc", ".netrc", ".pypirc", ".git-credentials":
		return true
	}
	// Also .env-prod, .env_old, .env~ and an editor's .env.swp, but not .environment.yml.
	for _, prefix := range []string{".envrc", ".env"} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			return strings.ContainsAny(rest[:1], ".-_~ ")
		}
	}
	return strings.Contains(name, ".env.") && !isCode(name)
}

func holdsCredentials(folder string) bool {
	return IsCredentials(folder) || slices.Contains([]string{".envs", ".ssh", ".aws", ".gnupg", ".kube"}, folder)
}

// isToolState reports whether the name is that of a repository or of a cache that its tool rebuilds.
func isToolState(name string) bool {
	switch name {
	case ".git", ".hg", ".svn", ".jj", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache",
		".ipynb_checkpoints", ".tox", ".nox", ".DS_Store":
		return true
	}
	return false
}

// isEnvironment reports whether a folder is a virtualenv or a conda environment.
func isEnvironment(dir string) bool { return exists(dir+"/pyvenv.cfg") || exists(dir+"/conda-meta") }

func isCode(name string) bool {
	switch path.Ext(name) {
	case ".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".rs", ".go":
		return true
	}
	return false
}

// A role is a guess, from its path, at how likely a job is to write over a file.
type role int

const (
	result role = iota
	unknown
	data
)

// roleOf judges a file, or a folder if the path ends in a slash. The innermost telling folder decides, so
// data/checkpoints/ holds results and runs/data/ data, but a file named like a result is one anywhere.
func roleOf(file string) role {
	folders, name := path.Split(strings.ToLower(file))
	switch path.Ext(name) {
	case ".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".onnx", ".gguf", ".msgpack", ".joblib", ".pdparams":
		return result
	}
	if roleOfName(name) == result {
		return result
	}
	for _, folder := range slices.Backward(strings.Split(folders, "/")) {
		if role := roleOfName(folder); role != unknown {
			return role
		}
	}
	return roleOfName(name)
}

func roleOfName(name string) role {
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
	switch {
	case slices.ContainsFunc(words, isResultWord):
		return result
	case slices.ContainsFunc(words, isDataWord):
		return data
	}
	return unknown
}

func isResultWord(word string) bool {
	switch strings.TrimSuffix(word, "s") {
	case "out", "output", "run", "result", "checkpoint", "ckpt", "model", "weight", "log", "exp", "experiment",
		"artifact", "save", "saved", "prediction", "submission", "wandb", "mlrun", "multirun", "best", "last":
		return true
	}
	return false
}

func isDataWord(word string) bool {
	return word == "data" || word == "dataset" || word == "datasets" || word == "corpus"
}
