package venv

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/spec"
)

// oldestUV is the oldest release that the tests run. Earlier ones can lock a wheel that is for another Python.
const oldestUV = "0.9.16"

// Folders under tools.
const (
	ownUVDir          = "uv"
	downloadsDir      = "uv-cache"
	bytecodeDir       = "bytecode"
	condaDownloadsDir = "conda-pkgs"
)

// Tools says which programs a job would use.
type Tools struct {
	Python Interpreter
	// UV is empty when the first job with requirements would install one.
	UV, UVVersion string
}

// Tools finds the programs that a job submitted in dir would use, and installs nothing.
func (c *Cache) Tools(dir string, environ []string) (tools Tools, err error) {
	vars := variables(spec.ParseEnviron(environ))
	tools.UV, tools.UVVersion = c.findUV(vars)
	tools.Python, err = c.findPython(pythonQuery{}, dir, vars, true)
	return tools, err
}

// findUV prefers the user's, unless it is too old.
func (c *Cache) findUV(vars variables) (path, version string) {
	for _, path := range []string{vars.lookPath("uv"), filepath.Join(c.tools, ownUVDir, "uv")} {
		command := exec.Command(path, "--version")
		command.Dir, command.Env = "/", spec.Environ(vars) // a shim must work outside the project too
		output, err := command.Output()
		if fields := strings.Fields(string(output)); err == nil && len(fields) > 1 && slices.Compare(release(fields[1]), release(oldestUV)) >= 0 {
			return path, fields[1]
		}
	}
	return "", ""
}

// InstallUV returns the path of a usable uv. Where there is none, it fetches one into the home from the user's index.
func (c *Cache) InstallUV(ctx context.Context, environ []string, log io.Writer) (string, error) {
	vars := variables(spec.ParseEnviron(environ))
	if path, _ := c.findUV(vars); path != "" {
		return path, nil
	}
	return c.fetchUV(ctx, Plan{}, vars, log)
}

func (c *Cache) fetchUV(ctx context.Context, plan Plan, vars variables, log io.Writer) (string, error) {
	const advice = "install uv yourself and put it on PATH"
	dir := filepath.Join(c.tools, ownUVDir)
	unlock, err := acquire(ctx, dir+".lock", log, "waiting for another job that is installing uv")
	if err != nil {
		return "", err
	}
	defer unlock()
	if path, _ := c.findUV(vars); path != "" {
		return path, nil
	}
	python := plan.Python
	if python.Pip == "" {
		if python, err = c.findPython(pythonQuery{}, "/", vars, false); err != nil {
			return "", err
		}
	}
	if python.Pip == "" {
		return "", fmt.Errorf("uv is not on PATH, and %s has no pip to fetch it with; install python3-pip, or %s", python.Path, advice)
	}
	// The user's own index comes first: every job will run this uv, not only the one that named an index.
	ambient, err := c.newPlanner(Request{Project: "/", Environ: spec.Environ(vars)}).settings()
	if err != nil {
		return "", err
	}
	sources := []settings{ambient}
	if plan.Settings.Vars != nil && plan.Settings.Digest != ambient.Digest {
		sources = append(sources, plan.Settings)
	}
	fmt.Fprintln(log, "installing uv into", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	for _, source := range sources {
		err = makeOnce(dir, func(temp string) error {
			command := exec.CommandContext(ctx, python.Path, "-B", "-s", "-m", "pip", "download", "--quiet", "--no-deps",
				"--only-binary=:all:", "--no-cache-dir", "--disable-pip-version-check", "--no-input", "--retries=2", "--dest=.", "uv>="+oldestUV)
			pipVars := source.forPip(vars)
			pipVars["PYTHONPATH"] = python.Pip
			command.Dir, command.Env = temp, spec.Environ(pipVars)
			if err := runLogged(ctx, command, newMaskedLog(log, vars, findLogins(command.Env...))); err != nil {
				return err
			}
			return unpackUV(temp)
		})
		if err == nil {
			return filepath.Join(dir, "uv"), nil
		}
	}
	return "", fmt.Errorf("installing uv: %w; %s", err, advice)
}

// forPip says the same indexes in pip's variables.
func (s settings) forPip(vars variables) variables {
	pip := vars.withoutPython()
	main := cmp.Or(s.Vars["UV_DEFAULT_INDEX"], s.Vars["UV_INDEX_URL"])
	configs, _ := userConfigs(vars) // settings has checked them
	for _, config := range configs {
		main = cmp.Or(main, config.defaultIndex())
	}
	known := knownLogins(vars)
	var extra []string
	for index := range strings.FieldsSeq(s.Vars["UV_INDEX"] + " " + s.Vars["UV_EXTRA_INDEX_URL"]) {
		_, address := cutIndexName(index)
		extra = append(extra, known.authorize(address))
	}
	if _, address := cutIndexName(main); address != "" {
		pip["PIP_INDEX_URL"] = known.authorize(address)
	}
	if s.NoIndex {
		pip["PIP_NO_INDEX"] = "1"
	}
	maps.Copy(pip, variables{
		"PIP_EXTRA_INDEX_URL": strings.Join(extra, " "), "PIP_FIND_LINKS": strings.ReplaceAll(s.Vars["UV_FIND_LINKS"], ",", " "),
		"PIP_REQUIRE_VIRTUALENV": "0", "PIP_REQUIRE_HASHES": "0", "PIP_CONSTRAINT": "",
	})
	return pip
}

// cutIndexName splits uv's name=URL.
func cutIndexName(index string) (name, address string) {
	if name, address, ok := strings.Cut(index, "="); ok && !strings.Contains(name, ":") {
		return name, address
	}
	return "", index
}

// unpackUV replaces the wheel in dir by the program in it.
func unpackUV(dir string) error {
	for _, path := range matching(dir, []string{"uv-*.whl"}) {
		wheel, err := zip.OpenReader(path)
		if err != nil {
			return err
		}
		defer wheel.Close()
		if names, _ := fs.Glob(wheel, "*.data/scripts/uv"); len(names) == 1 {
			program, err := fs.ReadFile(wheel, names[0])
			if err != nil {
				return err
			}
			return errors.Join(os.WriteFile(filepath.Join(dir, "uv"), program, 0o755), os.Remove(path))
		}
	}
	return errors.New("the index's uv package holds no uv program")
}

// acquire takes a lock that the kernel frees when its holder dies, and says so if it has to wait.
func acquire(ctx context.Context, path string, log io.Writer, waiting string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file := flock.New(path)
	held, err := file.TryLock()
	if err == nil && !held {
		fmt.Fprintln(log, waiting)
		_, err = file.TryLockContext(ctx, 20*time.Millisecond)
	}
	return func() { _ = file.Unlock() }, err
}

// runLogged runs a command to its end. Its error is the command's own account, in one line.
func runLogged(ctx context.Context, command *exec.Cmd, log *maskedLog) error {
	if command.Stderr = log; command.Stdout == nil {
		command.Stdout = log
	}
	// A build backend that outlives the command would hold the output open.
	command.WaitDelay = 2 * time.Second
	command.SysProcAttr = diesWithParent()
	runtime.LockOSThread() // to the kernel, the parent is the thread
	defer runtime.UnlockOSThread()
	err := command.Run()
	log.flush()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case command.ProcessState == nil || !command.ProcessState.Exited() || log.cause() == "":
		return fmt.Errorf("%s: %w", filepath.Base(command.Path), err)
	}
	return errors.New(log.cause())
}
