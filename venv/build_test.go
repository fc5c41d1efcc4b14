package venv_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store/files"
	"handcar/venv"
)

// TestMain lets the test binary stand in for the process that builds.
func TestMain(m *testing.M) {
	home := os.Getenv("BUILD_IN_HOME")
	if home == "" {
		os.Exit(m.Run())
	}
	var plan venv.Plan
	err := json.NewDecoder(os.Stdin).Decode(&plan)
	if err == nil {
		_, err = venv.At(home, files.At(filepath.Join(home, "files"))).Build(context.Background(), plan, "", os.Environ(), os.Stdout)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// builder starts a build in a process of its own, and returns its log.
func (w *world) builder(plan venv.Plan) (*exec.Cmd, *bufio.Reader) {
	data, err := json.Marshal(plan)
	require.NoError(w, err)
	command := exec.CommandContext(w.Context(), os.Args[0])
	command.Env, command.Stdin = append(w.environ, "BUILD_IN_HOME="+w.home), strings.NewReader(string(data))
	log, err := command.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, command.Start())
	return command, bufio.NewReader(log)
}

func TestAJobWithoutRequirementsNeedsNoBuild(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.Remove(filepath.Join(w.bin, "uv")))
	plan := w.plan(w.request(python{}))
	_, ready := w.cache.Lookup(plan)
	assert.True(t, ready)
	j := w.prepare(plan)
	assert.Equal(t, j.overlay.Dir, j.sh(`python3 -c 'import sys; print(sys.prefix)'`))
	assert.Contains(t, j.sh("pip --version"), "pip ")
	assert.Zero(t, w.index.Requests())
	j.assertUnmodified()
}

func TestTheLockHoldsUntilARefresh(t *testing.T) {
	w := newWorld(t)
	first := w.start(python{With: []string{"beta"}})
	w.index.Add(pkg{Name: "alpha", Version: "2.0"})
	requests := w.index.Requests()
	assert.Equal(t, first.env.Dir, w.start(python{With: []string{"beta"}}).env.Dir)
	assert.Equal(t, requests, w.index.Requests())

	w.removeEntries()
	assert.NoDirExists(t, first.env.Dir)
	rebuilt := w.start(python{With: []string{"beta"}})
	assert.Equal(t, first.env.Record, rebuilt.env.Record)

	req := w.request(python{With: []string{"beta"}})
	req.Refresh = true
	plan := w.plan(req)
	_, ready := w.cache.Lookup(plan)
	assert.False(t, ready)
	assert.Equal(t, "alpha==2.0 beta==1.0", w.prepare(plan).locked())
	assert.Equal(t, "1.0", rebuilt.python("import alpha; print(alpha.__version__)"))
	assert.Equal(t, "alpha==2.0 beta==1.0", w.start(python{With: []string{"beta"}}).locked())
}

func TestManyJobsShareOneBuildAndSayThatTheyWait(t *testing.T) {
	w := newWorld(t)
	plan := w.plan(w.request(python{With: []string{"beta"}}))
	reached, resume := w.index.Stall()
	first, _ := w.builder(plan)
	await(t, reached)
	entries, err := w.cache.Entries()
	require.NoError(t, err)
	for _, entry := range entries {
		assert.ErrorIs(t, w.cache.Remove(entry), venv.ErrBusy)
	}
	second, log := w.builder(plan)
	line, err := log.ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "waiting for another job")
	resume()
	rest, err := io.ReadAll(log)
	require.NoError(t, err)
	assert.Empty(t, rest)
	require.NoError(t, first.Wait())
	require.NoError(t, second.Wait())
	assert.Equal(t, []venv.State{venv.Ready, venv.Downloads}, w.states())
}

func (w *world) states() (states []venv.State) {
	entries, err := w.cache.Entries()
	require.NoError(w, err)
	for _, entry := range entries {
		states = append(states, entry.State)
	}
	return states
}

func TestAKilledBuildLeavesNothingThatLooksWholeAndNoCredentials(t *testing.T) {
	w := newWorld(t)
	plan := w.plan(w.request(python{With: []string{"beta"}, IndexURLs: []string{w.index.RequireLogin("me", "very-secret-word")}}))
	reached, resume := w.index.Stall()
	builder, _ := w.builder(plan)
	await(t, reached)
	require.NoError(t, builder.Process.Kill())
	require.Error(t, builder.Wait())
	_, ready := w.cache.Lookup(plan)
	assert.False(t, ready)
	assert.Equal(t, []venv.State{venv.Unfinished, venv.Downloads}, w.states())
	for path, text := range snapshot(t, w.home) {
		assert.NotContains(t, text, "very-secret-word", path)
	}
	resume()
	assert.Equal(t, "1.0", w.prepare(plan).python("import alpha, beta; print(beta.__version__)"))
	assert.Equal(t, []venv.State{venv.Ready, venv.Downloads}, w.states())
}

func TestAFailedBuildSaysWhyInOneLineAndTheNextSucceeds(t *testing.T) {
	w := newWorld(t)
	_, err := w.try(w.plan(w.request(python{With: []string{"beta", "alpha>=5"}})))
	require.ErrorContains(t, err, "alpha>=5")
	assert.NotContains(t, err.Error(), "\n")

	plan := w.plan(w.request(python{With: []string{"beta"}}))
	w.index.Fail(true)
	_, err = w.try(plan)
	require.ErrorContains(t, err, "400")
	assert.Equal(t, []venv.State{venv.Downloads}, w.states())
	w.index.Fail(false)
	assert.Equal(t, "alpha==1.0 beta==1.0", w.prepare(plan).locked())
}

func TestCredentialsReachTheIndexAndNothingElse(t *testing.T) {
	const password = "very-secret-word"
	w := newWorld(t)
	private := strings.Replace(w.index.RequireLogin("me", password), password, "${INDEX_TOKEN}", 1)
	w.setenv("INDEX_TOKEN=" + password)
	direct := strings.TrimSuffix(private, "simple") + "files/gamma/gamma-1.0-py3-none-any.whl"
	w.write(texts{"requirements.txt": "--index-url " + private + "\nbeta\ngamma @ " + direct + "\n"})
	arguments := filepath.Join(w.home, "arguments")
	real := filepath.Join(w.bin, "real-uv")
	require.NoError(t, os.Rename(filepath.Join(w.bin, "uv"), real))
	// Written by another process, since a parallel test's fork could hold it open for writing.
	script := fmt.Sprintf("#!/bin/sh\necho \"$@\" >>'%s'\nexec '%s' \"$@\"\n", arguments, real)
	require.NoError(t, exec.Command("sh", "-c", `printf %s "$1" >"$2" && chmod +x "$2"`, "sh", script, filepath.Join(w.bin, "uv")).Run())

	j := w.start(python{})
	assert.Equal(t, "alpha==1.0 beta==1.0 gamma==1.0", j.locked())
	tree, err := w.cache.Wheels(t.Context(), j.env.Record, j.plan.Environ(w.environ), io.Discard)
	require.NoError(t, err)
	assert.Contains(t, tree, files.File{Path: "uv", Content: must(files.Hash(real)), Executable: true}, "the program, not its shim")
	w.index.Fail(true)
	failed, err := w.try(w.plan(w.request(python{With: []string{"absent"}})))
	require.Error(t, err)

	seen := snapshot(t, w.home)
	require.Contains(t, seen[arguments], "pip install")
	seen["output"] = fmt.Sprint(j.log, failed.log, err, j.env)
	for path, text := range seen {
		assert.NotContains(t, text, password, path)
	}
}

func TestAWriteIntoSharedPackagesIsReportedAndNeverSeenByLaterJobs(t *testing.T) {
	w := newWorld(t)
	writer, sharer := w.start(python{With: []string{"beta"}}), w.start(python{With: []string{"alpha"}})
	module := writer.python("import alpha; print(alpha.__file__)")
	writer.assertUnmodified()
	writer.sh(`chmod u+w "$1"; echo '__version__ = "spoiled"' >>"$1"`, module)
	version := "import alpha; print(alpha.__version__)"
	assert.Equal(t, "1.0", w.start(python{With: []string{"alpha", "gamma"}}).python(version), "built before anyone has noticed")

	changed, err := w.cache.Modified(writer.env)
	require.NoError(t, err)
	assert.Equal(t, []string{module}, changed)
	assert.Equal(t, "spoiled", writer.python(version), "a running job keeps its files")
	assert.Contains(t, w.states(), venv.Retired)
	w.index.Add(pkg{Name: "alpha", Version: "2.0"})
	assert.Equal(t, "1.0", w.prepare(writer.plan).python(version))
	assert.Equal(t, "1.0", w.prepare(sharer.plan).python(version))
}

func TestAddedAndRemovedFilesCountAsChanges(t *testing.T) {
	w := newWorld(t)
	j := w.start(python{With: []string{"alpha"}})
	module := j.python("import alpha; print(alpha.__file__)")
	require.NoError(t, os.Rename(module, module+".old"))
	changed, err := w.cache.Modified(j.env)
	require.NoError(t, err)
	assert.Equal(t, []string{module, module + ".old"}, changed)
}

func TestACPUOnlyTorchIsRecordedAndRefusedAGPU(t *testing.T) {
	w := newWorld(t)
	for version, build := range map[string]struct{ settings, variant string }{
		"2.0+cpu": {"", "cpu"},
		"2.1":     {"cuda: Optional[str] = '12.8'\nhip: Optional[str] = None\n", "cu128"},
		"2.2":     {"cuda = None\nhip = '6.4.4'\n", "rocm6.4"},
	} {
		w.index.Add(pkg{Name: "torch", Version: version, Files: texts{"torch/version.py": build.settings}})
		env := w.start(python{With: []string{"torch==" + version}}).env
		assert.Equal(t, build.variant, env.Record.Torch)
		if build.variant == "cpu" {
			assert.ErrorContains(t, venv.CheckGPU(env), "CPU-only")
		} else {
			assert.NoError(t, venv.CheckGPU(env))
		}
	}
}

func TestHashesInRequirementsAreEnforced(t *testing.T) {
	w := newWorld(t)
	_, wheel := pkg{Name: "alpha", Version: "1.0"}.Archive()
	w.write(texts{"requirements.txt": fmt.Sprintf("alpha==1.0 \\\n    --hash=sha256:%x\n", sha256.Sum256(wheel))})
	assert.Equal(t, "alpha==1.0", w.start(python{}).locked())
	w.write(texts{"requirements.txt": fmt.Sprintf("alpha==1.0 --hash=sha256:%x\n", sha256.Sum256(nil))})
	_, err := w.try(w.plan(w.request(python{})))
	assert.ErrorContains(t, err, "alpha==1.0 have other hashes")
}

func TestAWheelRebuiltInAFolderIsInstalledAnew(t *testing.T) {
	w := newWorld(t)
	for _, build := range []string{"first", "second"} {
		pkg{Name: "local", Version: "1.0", Files: texts{"local.py": "X = '" + build + "'"}}.SaveIn(t, filepath.Join(w.project, "my, wheels"))
		j := w.start(python{With: []string{"local"}, FindLinks: []string{"my, wheels"}})
		assert.Equal(t, build, j.python("import local; print(local.X)"))
	}
}

func TestUVIsFetchedFromTheUsersIndexWhenPathHasNone(t *testing.T) {
	w := newWorld(t)
	real := filepath.Join(w.bin, "hidden")
	require.NoError(t, os.Rename(filepath.Join(w.bin, "uv"), real))
	w.index.Add(pkg{Name: "uv", Version: "99.0", Files: texts{"uv-99.0.data/scripts/uv": "#!/bin/sh\nexec '" + real + "' \"$@\"\n"}})
	w.setenv("PIP_INDEX_URL="+w.index.URL+"/wrong", "PIP_REQUIRE_VIRTUALENV=1", "PATH="+w.bin)
	plan := w.plan(w.request(python{With: []string{"alpha"}}))
	assert.Equal(t, []string{"uv", "package alpha"}, w.cache.Missing(plan))

	builder, log := w.builder(plan)
	output, _ := io.ReadAll(log)
	require.NoError(t, builder.Wait(), "%s", output)
	tools, err := w.cache.Tools(w.project, w.environ)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(w.home, "tools", "uv", "uv"), tools.UV)
	assert.Equal(t, plan.Python, tools.Python)
}
