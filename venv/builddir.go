package venv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"handcar/spec"
	"handcar/store/files"
	"handcar/venv/localbuild"
)

// rootURL stands for the project's root in a recipe's files.
const rootURL = "file:///HANDCAR_PROJECT"

// buildDir is where uv runs for one build: a stand-in for the project, made from the recipe, so that
// uv and build backends see what was submitted and write into nobody's files.
type buildDir struct {
	dir string
	// root stands for the project's root.
	root string
	uv   string
	vars variables
	// exposed are the variables that let build backends import the job's packages.
	exposed variables
	// flags go to every command.
	flags  []string
	cwd    string
	logins logins
	log    io.Writer
	// private holds the inputs that may have credentials.
	private []*os.File
}

func (c *Cache) newBuildDir(dir string, plan Plan, vars variables, log io.Writer) *buildDir {
	w := &buildDir{dir: dir, vars: vars.withoutPython(), log: log, logins: append(findLogins(plan.loginTexts()...), knownLogins(spec.ParseEnviron(plan.Environ(spec.Environ(vars))))...)}
	maps.DeleteFunc(w.vars, func(name, _ string) bool { return strings.HasPrefix(name, "UV_") && !decidesTransport(name) })
	pip := pipSettings(vars)
	trusted := strings.Fields(vars["UV_INSECURE_HOST"] + " " + plan.Settings.Vars["UV_INSECURE_HOST"] + " " + pip["trusted-host"])
	maps.Copy(w.vars, plan.Settings.Vars)
	settings{Vars: w.vars}.put("UV_INSECURE_HOST", " ", trusted)
	for name, option := range map[string]string{"SSL_CERT_FILE": "cert", "SSL_CLIENT_CERT": "client-cert", "ALL_PROXY": "proxy"} {
		if w.vars[name] == "" && pip[option] != "" {
			w.vars[name] = pip[option]
		}
	}
	maps.Copy(w.vars, variables{
		"UV_CACHE_DIR": filepath.Join(c.tools, downloadsDir), "UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1",
		"UV_PREVIEW_FEATURES": "pylock", "UV_NO_PROGRESS": "1", "NO_COLOR": "1", "GIT_CEILING_DIRECTORIES": filepath.Dir(dir),
	})
	if plan.Offline {
		w.vars["UV_OFFLINE"] = "1"
	}
	if plan.Settings.NoIndex {
		w.flags = []string{"--no-index"}
	}
	return w
}

// layOut writes the recipe's files. The root lies deep enough for the paths that lead out of the project.
func (w *buildDir) layOut(store *files.Store, r recipe, folders map[string]string, code string) error {
	paths := slices.Concat(slices.Collect(maps.Keys(r.Texts)), slices.Collect(maps.Keys(folders)), r.Copied, []string{r.Dir})
	for _, file := range r.Frozen {
		paths = append(paths, file.Path)
	}
	depth := 0
	for _, path := range paths {
		depth = max(depth, strings.Count(filepath.Clean(path)+"/", "../"))
	}
	w.root = filepath.Join(w.dir, "tree", strings.Repeat("_/", depth), "project")
	w.cwd = filepath.Join(w.root, r.Dir)
	// The empty file ends uv's search for configuration, which would go on above the home.
	errs := []error{os.MkdirAll(w.cwd, 0o700), os.WriteFile(filepath.Join(w.dir, "uv.toml"), nil, 0o600), w.shadowUserConfigs()}
	frozen := map[string]files.File{}
	for _, file := range r.Frozen {
		path, _ := filepath.Rel(w.dir, filepath.Join(w.root, file.Path))
		frozen[path] = files.File{Path: path, Content: file.Content, Executable: file.Executable}
	}
	errs = append(errs, store.Copy(slices.Collect(maps.Values(frozen)), w.dir))
	for path, text := range r.Texts {
		if config, err := parseConfig(path, text); err == nil && filepath.Ext(path) == ".toml" {
			text = config.forBuild()
		}
		text = strings.ReplaceAll(text, rootURL, fileURL(w.root))
		errs = append(errs, w.write(filepath.Join(w.root, path), text))
	}
	// A build backend may read any file of the project, and its repository, to tell a package's dependencies.
	for _, dir := range r.Copied {
		errs = append(errs, localbuild.Copy(filepath.Join(code, sourceRoot(dir)), filepath.Join(w.root, sourceRoot(dir))))
	}
	// Links come last, so that nothing is written through one.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		link := filepath.Join(w.root, path)
		errs = append(errs, os.MkdirAll(filepath.Dir(link), 0o700), unlessThere(os.Symlink(folders[path], link)))
	}
	return errors.Join(errs...)
}

// write makes an input for uv. One with credentials is a link to an open file that has no name,
// so that not even a killed build leaves them on disk. A pyproject.toml cannot be such a link, since uv
// resolves its real path: it is a private file, which goes with the build's folder.
func (w *buildDir) write(path, text string) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)); err != nil {
		return err
	}
	if w.vars.hide(text) == text || filepath.Base(path) == "pyproject.toml" {
		return os.WriteFile(path, []byte(text), 0o600)
	}
	file, err := os.CreateTemp(w.dir, "private-")
	if err != nil {
		return err
	}
	const firstExtraDescriptor = 3
	target := fmt.Sprint("/dev/fd/", firstExtraDescriptor+len(w.private))
	w.private = append(w.private, file)
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, os.Symlink(target, path))
}

// input writes lines to a new file in the build folder, and returns its path relative to where uv
// runs: uv splits some path options at spaces.
func (w *buildDir) input(name string, lines []string) (string, error) {
	path := filepath.Join(w.dir, name)
	rel, _ := filepath.Rel(w.cwd, path)
	return rel, w.write(path, strings.Join(lines, "\n")+"\n")
}

func (w *buildDir) close() error {
	for _, file := range w.private {
		file.Close()
	}
	return os.RemoveAll(w.dir)
}

// run runs uv with its output going to log, and returns that output's lines.
func (w *buildDir) run(ctx context.Context, log io.Writer, args ...string) ([]string, error) {
	for _, file := range w.private {
		// On macOS, opening /dev/fd/N shares the position.
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
	}
	command := exec.CommandContext(ctx, w.uv, args...)
	command.Dir, command.Env, command.ExtraFiles = w.cwd, slices.Concat(spec.Environ(w.vars), spec.Environ(w.exposed)), w.private
	output := newMaskedLog(adviceLog{log}, w.vars, w.logins)
	if err := runLogged(ctx, command, output); err != nil {
		return output.lines, explain(err, output.lines)
	}
	return output.lines, nil
}
