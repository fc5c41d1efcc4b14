package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/compare"
	"handcar/store"
	"handcar/store/files"
	"handcar/venv/indextest"
)

// everyInputScript's result depends on each thing that a record pins, down to the one build of a source package.
const everyInputScript = `
import json, os, pathlib, sys, plain, built_build
parts = [plain.__version__, open(built_build.__file__).read(), os.environ["SEED"], *sys.argv[1:]]
for folder in "DATASET", "MODEL":
    parts += [p.read_text() for p in sorted(pathlib.Path(os.environ["HANDCAR_" + folder]).rglob("*")) if p.is_file()]
pathlib.Path(os.environ["HANDCAR_OUTPUT"], "weights").write_text("|".join(parts))
with open(os.environ["HANDCAR_METRICS"], "a") as metrics:
    for step, loss in enumerate([float("nan"), 1 / len(parts)]):
        print(json.dumps({"step": step, "loss": loss}), file=metrics)
print("trained")
`

// trainOnEveryInput runs the job "first", and returns the model's commit.
func (w workbench) trainOnEveryInput() string {
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"}, indextest.Package{Name: "built", Version: "0.1", Sdist: true})
	commit := w.publishModel("first weights")
	w.write("train.py", everyInputScript)
	w.write("requirements.txt", "plain\nbuilt\n")
	w.write(w.outside("data/rows.csv"), "first rows")
	w.ok("run", "--name", "first", "-e", "SEED=7", "--dataset", w.outside("data"), "--model", "hf://org/tiny", "train.py", "--fast")
	return commit
}

func (s *sandbox) weightsOf(name string) string { return s.read(s.get(name).OutputDir, "weights") }

func TestRerunRepeatsAJobAfterAllItsInputsHaveMovedOn(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	commit := w.trainOnEveryInput()
	w.write("train.py", everyInputScript+"print('edited')\n")
	w.write(w.outside("data/rows.csv"), "later rows")
	w.index.Add(indextest.Package{Name: "plain", Version: "2.0"})
	w.publishModel("later weights")

	before := w.requestsSoFar()
	assert.Equal(t, "trained\n", w.ok("rerun", "first", "--name", "again"))
	assert.Equal(t, w.weightsOf("first"), w.weightsOf("again"))
	assert.Equal(t, before, w.requestsSoFar())
	assert.Equal(t, "first", w.get("again").Parent)
	assert.Equal(t, commit, w.provenance("again").Model.Revision)
	assert.True(t, decode[compare.Report](w.sandbox, "diff", "first", "again").Same())

	w.ok("rerun", "first", "--name", "varied", "-e", "SEED=8", "--model", "hf://org/tiny", "--", "--slow")
	want := strings.NewReplacer("|7|--fast|", "|8|--slow|", "first weights", "later weights").Replace(w.weightsOf("first"))
	assert.Equal(t, want, w.weightsOf("varied"))

	w.ok("run", "--name", "fresh", "--refresh", "-e", "SEED=9", "--dataset", w.outside("data"), "--model", "hf://org/tiny", "train.py")
	report := decode[compare.Report](w.sandbox, "diff", "first", "fresh")
	assert.Equal(t, []compare.Change[string]{{Name: "plain", A: new("1.0"), B: new("2.0")}}, report.Packages)
	assert.Equal(t, []compare.Change[string]{{Name: "SEED", A: new("7"), B: new("9")}}, report.Variables)
	assert.Equal(t, []string{"python", "train.py"}, *report.Command.B)
	for name, changed := range map[string][]compare.File{"train.py": report.Code, "rows.csv": report.Dataset, "model.safetensors": report.Model} {
		require.Len(t, changed, 1, name)
		assert.Equal(t, name, changed[0].Path)
	}
	require.Len(t, report.Metrics, 1)
	readable := w.ok("diff", "first", "fresh")
	for _, line := range []string{`first +python train.py --fast`, `SEED +7 +9`, `plain +1\.0 +2\.0`, `model revision +` + commit, `rows\.csv `, `loss +0\.142`, `\+print\('edited'\)`} {
		assert.Regexp(t, "(?m)^"+line, readable)
	}
}

func TestImportedJobGivesTheSameWeightsWithNoNetworkAndNoUV(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.trainOnEveryInput()
	path := w.exported("first")
	want, history, was := w.weightsOf("first"), w.ok("metrics", "first", "-o", "json"), w.get("first")
	require.NoError(t, os.RemoveAll(w.dir))
	require.NoError(t, os.RemoveAll(w.outside("data")))
	require.NoError(t, os.Mkdir(w.dir, 0o755))
	before := w.requestsSoFar()

	there := newBareMachine(t)
	assert.Equal(t, "first\n", there.ok("import", path))
	assert.NoDirExists(t, filepath.Join(there.home, "envs"), "importing builds nothing")
	imported := there.get("first")
	assert.Equal(t, store.Complete, imported.Status)
	assert.Equal(t, was.FinishedAt, imported.FinishedAt)
	assert.Equal(t, was.Runtime, imported.Runtime)
	assert.Equal(t, history, there.ok("metrics", "first", "-o", "json"))
	assert.Equal(t, "trained\n", there.ok("logs", "first"))
	assert.Equal(t, "[]\n", there.ok("outputs", "first", "-o", "json"))

	there.ok("gc")
	there.ok("rerun", "first", "--name", "again", "--offline")
	assert.Equal(t, want, there.weightsOf("again"))
	assert.Equal(t, there.contentsOf(path)["lists/code.json"], there.contentsOf(there.exported("again"))["lists/code.json"], "it travels on")
	assert.Equal(t, before, w.requestsSoFar())
}

func TestRerunOnAnotherPlatformNeedsRelockAndKeepsTheVersions(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	w.ok("run", "--name", "first", "--with", "plain", "--", "python", "-c", "import plain; print(plain.__version__)")
	contents := w.contentsOf(w.exported("first"))
	contents["job.json"] = strings.ReplaceAll(contents["job.json"], `"`+w.provenance("first").Environment.Platform+`"`, `"elsewhere-riscv64"`)
	w.index.Add(indextest.Package{Name: "plain", Version: "2.0"})
	w.ok("import", "--name", "foreign", w.write(w.outside("foreign.tar"), w.reseal(contents)))

	assert.Contains(t, w.exits(2, "rerun", "foreign").stderr, "--relock")
	relocked := w.exits(0, "rerun", "foreign", "--relock")
	assert.Equal(t, "1.0\n", relocked.stdout)
	assert.Contains(t, relocked.stderr, "elsewhere-riscv64")
}

func TestOfflineRerunWithoutTheInstallersCacheListsWhatIsMissingOrUsesExportedWheels(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.trainOnEveryInput()
	forgetEnvironments := func() {
		require.NoError(t, os.RemoveAll(filepath.Join(w.home, "envs")))
		require.NoError(t, os.RemoveAll(filepath.Join(w.home, "tools", "uv-cache")))
	}
	forgetEnvironments()
	before := w.requestsSoFar()
	refused := w.exits(1, "rerun", "first", "--offline").stderr
	assert.Contains(t, refused, "package plain==1.0")
	assert.NotContains(t, refused, "built==", "the wheel that was built from source is kept")
	assert.Len(t, w.list(), 1)
	assert.Equal(t, before, w.requestsSoFar())

	w.exported("first")
	forgetEnvironments()
	w.ok("gc")
	w.setenv("UV_DEFAULT_INDEX", w.index.URL+"/moved")
	before = w.requestsSoFar()
	w.ok("rerun", "first", "--offline", "--name", "again")
	assert.Equal(t, w.weightsOf("first"), w.weightsOf("again"))
	assert.Equal(t, w.provenance("first").Environment.Lock, w.provenance("again").Environment.Lock)
	assert.Equal(t, before, w.requestsSoFar())
}

func TestPreparedJobRunsOfflineAndWhenTheNetworkIsDown(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	commit := w.publishModel("weights")
	w.hub.Commit("datasets/org/rows", "main", map[string]string{"rows.csv": "rows"})
	w.write("train.py", "import plain; print('trained')")
	job := []string{"--with", "plain", "--model", "hf://org/tiny", "--dataset", "hf://org/rows", "train.py"}

	refused := w.exits(1, append([]string{"run", "--offline"}, job...)...).stderr
	for _, missing := range []string{"package plain", "org/tiny", "org/rows", "--prepare-only"} {
		assert.Contains(t, refused, missing)
	}
	assert.Zero(t, w.requestsSoFar())
	assert.Empty(t, w.list())

	assert.Empty(t, w.ok(append([]string{"run", "--prepare-only", "--name", "prepared"}, job...)...))
	assert.Equal(t, store.StepSkipped, new(w.get("prepared")).Step("node-0").Status)
	w.ok("gc")
	before := w.requestsSoFar()
	assert.Equal(t, "trained\n", w.ok(append([]string{"run", "--offline"}, job...)...))
	assert.Equal(t, before, w.requestsSoFar())

	w.index.Stop()
	w.hub.Close()
	unplugged := w.exits(0, append([]string{"run"}, job...)...)
	assert.Equal(t, "trained\n", unplugged.stdout)
	assert.Contains(t, unplugged.stderr, commit[:7])
}

func TestRecordPinsTheCommitUncommittedFilesAndEachInputByHash(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	git := func(args ...string) string {
		ran := s.finish(s.program("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com"}, args...)...))
		require.Zero(t, ran.code, ran.stderr)
		return strings.TrimSpace(ran.stdout)
	}
	s.write("train.py", "print('trained')")
	git("init", "-q")
	git("add", ".")
	git("commit", "-qm", "first")
	s.write(s.outside("data/a.csv"), "same rows")
	s.write(s.outside("data/b.csv"), "same rows")
	s.ok("run", "--name", "clean", "train.py")
	s.write("new.py", "same rows")
	s.ok("run", "--name", "dirty", "--dataset", s.outside("data"), "train.py")

	clean, dirty := s.provenance("clean"), s.provenance("dirty")
	assert.Equal(t, git("rev-parse", "HEAD"), dirty.Code.Commit)
	assert.Equal(t, []bool{false, true}, []bool{clean.Code.Dirty, dirty.Code.Dirty})
	assert.NotEmpty(t, dirty.Environment.PythonVersion)
	assert.NotEmpty(t, s.get("dirty").Host.Platform)
	stored := store.Home(s.home).Files()
	rows := files.Content{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("same rows"))), Size: 9}
	dataset, err := stored.Tree(dirty.Dataset.Tree)
	require.NoError(t, err)
	assert.Equal(t, files.Tree{{Path: "a.csv", Content: rows}, {Path: "b.csv", Content: rows}}, dataset)
	code, err := stored.Tree(dirty.Code.Tree)
	require.NoError(t, err)
	assert.Contains(t, code, files.File{Path: "new.py", Content: rows})
}

func TestJobsTakeEachOthersOutputsAndKeepThemAfterTheProducerIsGone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("gate")
	s.ok("run", "-d", "--name", "prepare", "--after", "gate", "--", "sh", "-c",
		`echo tokens > tokens.bin; mkdir "$HANDCAR_OUTPUT/ckpt"; echo weights > "$HANDCAR_OUTPUT/ckpt/w.pt"`)
	s.write("train.py", `import os; print(open("tokens.bin").read() + open(os.environ["HANDCAR_MODEL"] + "/w.pt").read(), *sorted(os.listdir(os.environ["HANDCAR_DATASET"])))`)
	s.ok("run", "-d", "--name", "train", "--from", "prepare", "--dataset", "job://prepare", "--model", "job://prepare/ckpt", "train.py")
	assert.Equal(t, store.Queued, s.get("train").Status)
	release()

	const want = "tokens\nweights\n ckpt tokens.bin\n"
	assert.Len(t, s.await("train", store.Complete).Inputs, 3)
	assert.Equal(t, want, s.ok("logs", "train"))
	s.ok("delete", "prepare")
	s.ok("gc")
	assert.Equal(t, want, s.ok("rerun", "train"))
	there := newSandbox(t)
	there.ok("import", s.exported("train"))
	assert.Equal(t, want, there.ok("rerun", "train"))

	assert.Contains(t, s.exits(0, "gc", "--older-than", "0").stderr, "cannot be rerun")
	assert.Contains(t, s.exits(2, "rerun", "train").stderr, "--from")
}

func TestDiffPrintsAPatchThatTurnsOneJobsCodeIntoTheOthers(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	old := map[string]string{"kept.py": "a\nb\nc\n", "gone.py": "x\n", "two words.txt": "no newline", "blob.bin": "\x00\x01"}
	now := map[string]string{"kept.py": "a\nB\nc\n", "sub/new.py": "y\n", "two words.txt": "no newline still", "blob.bin": "\x00\x02"}
	for name, content := range old {
		s.write(name, content)
		s.write(s.outside("copy/"+name), content)
	}
	s.ok("run", "--name", "a", "--", "true")
	require.NoError(t, os.Remove(filepath.Join(s.dir, "gone.py")))
	for name, content := range now {
		s.write(name, content)
	}
	s.ok("run", "--name", "b", "-n", "other", "--", "true")

	readable := s.ok("diff", "a", "other/b")
	assert.Regexp(t, `(?m)^blob\.bin `, readable)
	apply := exec.Command("git", "apply")
	apply.Dir, apply.Env, apply.Stdin = s.outside("copy"), s.env, strings.NewReader(readable)
	applied := s.finish(apply)
	require.Zero(t, applied.code, applied.stderr+readable)
	delete(now, "blob.bin")
	for name, content := range now {
		assert.Equal(t, content, s.read(s.outside("copy"), name))
	}
	assert.NoFileExists(t, s.outside("copy/gone.py"))
	assert.Contains(t, s.exits(0, "diff", "a", "a").stderr, "no differences")
	s.exits(3, "diff", "a", "b")
}

func TestRerunReplacesArgumentsWhereverTheManifestPutThem(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.sh", `echo "$@"`)
	for name, trainer := range map[string]string{
		"in-command": `command: [sh, train.sh, --layers, "1"]`,
		"in-args":    `command: [sh], args: [train.sh, --layers, "1"]`,
	} {
		s.ok("run", "-f", s.write("job.yaml", trainJobYAML("name: "+name, "runtimeRef: {name: python}, trainer: {"+trainer+"}")))
		assert.Equal(t, "--layers 2\n", s.ok("rerun", name, "--", "--layers", "2"), name)
	}
}

func TestLinkToACheckpointFolderNamesItsFiles(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.ok("run", "--name", "trained", "--", "sh", "-c", `mkdir -p ckpt/5; echo weights > ckpt/5/w; ln -s 5 ckpt/last; ln -s "$0" ckpt/mine`, s.dir)
	s.write("own.txt", "no output")
	assert.Equal(t, "weights\n", s.ok("run", "--model", "job://trained/ckpt/last", "--", "sh", "-c", `cat "$HANDCAR_MODEL/w"`))
	s.ok("cp", "trained:ckpt/last", "best")
	assert.Equal(t, "weights\n", s.read(s.dir, "best/w"))
	s.exits(3, "cp", "trained:ckpt/mine", "other")
}

func TestRefusalsNameTheWayOutThatFits(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	frozen := w.write(w.outside("frozen.txt"), "six @ file:///croot/six_1644875935023/work\n")
	assert.Contains(t, w.exits(2, "run", "-r", frozen, "--", "true").stderr, "pip list --format=freeze")

	w.publishModel("weights")
	w.ok("run", "--name", "first", "--model", "hf://org/tiny", "--", "true")
	w.collect("--older-than", "0")
	assert.Contains(t, w.exits(1, "rerun", "first", "--offline").stderr, "with --prepare-only in place of --offline")
}
