package spec

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// uvRunSwitches are the options of `uv run` that ask for nothing that a job's environment lacks.
var uvRunSwitches = []string{
	"-q", "--quiet", "-v", "--verbose", "--no-progress", "--frozen", "--locked", "--no-sync", "--active", "--exact", "--isolated",
	"--no-dev", "--no-default-groups", "-n", "--no-cache", "--",
}

// unwrapCommand takes `uv run` or `poetry run` off the command, and makes what it asks for the job's own
// requirements. Left there, it would run other packages than the record shows, or need a tool that the job lacks.
func (j *Job) unwrapCommand() error {
	words := j.Command
	run := slices.Index(words, "run")
	if run < 1 || run == len(words)-1 || slices.ContainsFunc(words[1:run], func(word string) bool { return !strings.HasPrefix(word, "-") }) {
		return nil
	}
	switch path.Base(words[0]) {
	case "poetry":
		if run == 1 && !strings.HasPrefix(words[2], "-") {
			j.Command = words[2:]
		}
	case "uv":
		// uv takes some options before its verb too.
		return j.unwrapUVRun(slices.Concat(words[1:run], words[run+1:]))
	}
	return nil
}

func (j *Job) unwrapUVRun(words []string) error {
	python, isScript := &j.Python, false
	add := func(list *[]string, prefix string) func(string) {
		return func(value string) { *list = append(*list, prefix+value) }
	}
	setPython := func(value string) { python.Version = cmp.Or(python.Version, value) }
	valued := map[string]func(string){
		"--with": add(&python.With, ""), "-w": add(&python.With, ""), "--with-requirements": add(&python.With, "-r "), "--with-editable": add(&python.With, "-e "),
		"--extra": add(&python.Extras, ""), "--group": add(&python.Groups, ""), "--python": setPython, "-p": setPython,
		"--index-url": add(&python.With, "--index-url "), "--default-index": add(&python.With, "--index-url "),
		"--extra-index-url": add(&python.With, "--extra-index-url "), "--index": add(&python.With, "--extra-index-url "),
		"--find-links": add(&python.FindLinks, ""), "-f": add(&python.FindLinks, ""),
	}
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		option, value, joined := strings.Cut(words[0], "=")
		switch take := valued[option]; {
		case take != nil && joined:
			take(value)
		case take != nil && len(words) > 1:
			words = words[1:]
			take(words[0])
		case option == "-m" || option == "--module":
			j.Command = append([]string{"python", "-m"}, words[1:]...)
			return nil
		case option == "-s" || option == "--script":
			isScript = true
		case option == "--dev":
			python.Groups = append(python.Groups, "dev")
		case option == "--offline":
			j.Offline = true
		case !slices.Contains(uvRunSwitches, option):
			return Invalid("`uv run %s` cannot apply, since a job runs in the environment that Handcar makes and records; "+
				"remove it, and choose packages with Handcar's -r, --with, --extra and --group", option)
		}
	}
	if len(words) == 0 {
		return Invalid("`uv run` has no command; add one, such as `uv run train.py`")
	}
	if j.Command = words; isScript || path.Ext(words[0]) == ".py" {
		j.Script, j.Command = strings.ReplaceAll(words[0], "$$", "$"), append([]string{"python"}, words...)
	}
	return nil
}
