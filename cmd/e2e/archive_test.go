package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/outputs"
	"handcar/store"
	"handcar/venv/indextest"
)

func TestArchiveIsAnOrdinaryTarThatCarriesOutputsOnRequest(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("sub/run.sh", `echo here > result.txt; mkdir "$HANDCAR_OUTPUT/ckpt"; echo out > "$HANDCAR_OUTPUT/ckpt/w"; cat link "$HANDCAR_DATASET"/*; exit 3`)
	s.write("naïve name\\.txt", "linked\n")
	require.NoError(t, os.Symlink("../naïve name\\.txt", filepath.Join(s.dir, "sub/link")))
	require.NoError(t, os.Mkdir(filepath.Join(s.dir, "empty"), 0o755))
	project := s.dir
	s.dir = filepath.Join(project, "sub")
	ran := s.exits(3, "run", "--name", "failed", "--project", project, "--dataset", s.write(s.outside("rows.csv"), "rows\n"), "--", "sh", "run.sh")
	assert.NotContains(t, s.contentsOf(s.exported("failed")), "outputs/result.txt")
	path := s.exported("failed", "--outputs")

	unpacked := t.TempDir()
	check := exec.Command("sh", "-c", `tar xf "$0" && if command -v sha256sum; then sha256sum -c SHA256SUMS; else shasum -a 256 -c SHA256SUMS; fi`, path)
	check.Dir = unpacked
	checked := s.finish(check)
	require.Zero(t, checked.code, checked.stdout+checked.stderr)
	assert.Equal(t, "rows\n", s.read(unpacked, "dataset/rows.csv"))
	assert.Equal(t, ran.stdout, s.read(unpacked, "logs/node-0.log"))

	there := newSandbox(t)
	piped := there.command("import", "-", "-n", "team")
	piped.Stdin = strings.NewReader(s.ok("export", "failed", "--outputs", "--to", "-"))
	assert.Equal(t, result{stdout: "failed\n"}, there.finish(piped))
	job := there.get("team/failed")
	assert.Equal(t, store.Failed, job.Status)
	assert.Equal(t, filepath.Join(there.home, "jobs/team/failed/code/sub"), job.WorkDir)
	assert.Zero(t, job.SupervisorPID+job.Step("node-0").PID)
	assert.Len(t, decode[[]outputs.File](there, "outputs", "team/failed"), 2)
	there.ok("cp", "team/failed", "fetched")
	assert.Equal(t, "here\nout\n", there.read(there.dir, "fetched/result.txt")+there.read(there.dir, "fetched/ckpt/w"))
	assert.Contains(t, there.exits(2, "resume", "team/failed").stderr, "rerun")
	assert.Equal(t, "linked\nrows\n", there.exits(3, "rerun", "team/failed").stdout)

	before := there.holdings()
	assert.Contains(t, there.exits(2, "import", path, "-n", "team").stderr, "--name")
	there.exits(2, "import", path, "--name", "../up")
	assert.Equal(t, before, there.holdings())
	assert.Equal(t, "second\n", there.ok("import", path, "-n", "team", "--name", "second"))
	there.ok("delete", "team/second")
}

func TestExportHoldsNoCredentials(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	const shell, declared, dotenv, login, secret = "shell-cred-1", "declared-cred-2", "dotenv-cred-3", "index-cred-4", "secret-cred-5"
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	w.setenv("HF_TOKEN", shell)
	w.setenv("SHELL_ONLY", "inherited-value")
	w.setenv("UV_DEFAULT_INDEX", "")
	w.write("requirements.txt", "--index-url "+w.index.RequireLogin("me", login)+"\nplain\n")
	w.write(".env", "export API_KEY=\""+dotenv+"\"\r\nMODEL=harmless-name\n")
	w.write(w.outside("data/db.env"), "DB_PASSWORD=dataset-cred-6")
	w.write(w.outside("data/rows.csv"), "rows")
	w.write("train.py", `
import os, pathlib, plain
told = " ".join([os.environ.get(name, "unset") for name in ("HF_TOKEN", "WANDB_API_KEY", "PLAIN")]) + " " + (open(".env").read() if os.path.exists(".env") else "")
print(told, "harmless-name", "https://me:url-" + "cred-7@example.com")
out = pathlib.Path(os.environ["HANDCAR_OUTPUT"])
(out / "config.json").write_text(told)
(out / "args.bin").write_bytes(b"\0" + told.encode())
(out / "prod.env").write_text("output-" + "cred-8")
(out / "notes.txt").symlink_to(out / "prod.env")
(out / "weights").write_text("weights")
`)
	w.write("job.yaml", `
apiVersion: v1
kind: Secret
metadata: {name: keys}
data: {plain: `+encoded+`}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: leaky}
spec:
  runtimeRef: {name: python}
  trainer:
    command: [python, train.py]
    env: [{name: PLAIN, valueFrom: {secretKeyRef: {name: keys, key: plain}}}]
`)
	require.Contains(t, w.ok("run", "-f", "job.yaml", "-e", "WANDB_API_KEY="+declared, "--dataset", w.outside("data")), shell+" "+declared+" "+secret)
	w.setenv("HF_TOKEN", "rotated-since")

	path := w.outside("leaky.tar")
	said := w.exits(0, "export", "leaky", "--outputs", "--to", path).stderr
	whole, contents := w.read(path), w.contentsOf(path)
	for _, value := range []string{shell, declared, dotenv, login, secret, encoded, "dataset-cred-6", "url-cred-7", "output-cred-8", "inherited-value"} {
		assert.False(t, strings.Contains(whole+said, value), value)
	}
	for _, name := range []string{"dataset/db.env", "outputs/args.bin", "outputs/prod.env", "outputs/notes.txt"} {
		assert.NotContains(t, contents, name)
		assert.Contains(t, said, name)
	}
	assert.NotContains(t, contents, "code/.env")
	assert.Contains(t, contents["logs/node-0.log"], "harmless-name")
	assert.Equal(t, w.read(w.dir, "train.py"), contents["code/train.py"])
	assert.Equal(t, "weights", contents["outputs/weights"])

	there := newBareMachine(t)
	there.setenv("WANDB_API_KEY", "the-other-users")
	there.ok("import", path)
	again := there.exits(0, "rerun", "leaky", "--offline")
	assert.Contains(t, again.stdout, "unset the-other-users unset")
	for _, differs := range []string{"dataset/db.env", "job.yaml", "requirements.txt", "PLAIN", ".env"} {
		assert.Contains(t, again.stderr, differs)
	}
}

func TestExportThatFailsLeavesTheEarlierFileAlone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "print('trained')")
	s.ok("run", "--name", "done", "train.py")
	release := s.startHeld("running")
	defer release()
	dest := s.write(s.outside("out/job.tar"), "earlier")

	assert.Contains(t, s.exits(2, "export", "running", "--to", dest).stderr, "finished")
	s.exits(3, "export", "nobody", "--to", dest)
	s.exits(2, "export", "done")
	s.exits(2, "export", "done", "--to", s.outside("out"))
	s.exits(2, "export", "done", "--to", s.outside("nowhere/job.tar"))
	s.rot("print('trained')")
	assert.Contains(t, s.exits(1, "export", "done", "--to", dest).stderr, "doctor")
	assert.Equal(t, "earlier", s.read(dest))
	entries, err := os.ReadDir(s.outside("out"))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestImportRefusesBadArchivesAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.write("train.py", "print('trained')")
	s.ok("run", "--name", "good", "--dataset", s.write(s.outside("rows.csv"), "some rows"), "train.py")
	path := s.exported("good")
	whole, members := s.read(path), s.untar(path)
	last := len(members) - 1

	withMember := func(header tar.Header) string {
		return s.retar(slices.Insert(slices.Clone(members), 2, tarMember{Header: header}))
	}
	withHeader := func(text string) string {
		return s.retar(append([]tarMember{{members[0].Header, text}}, members[1:]...))
	}
	resealed := func(edit func(contents map[string]string)) string {
		contents := s.contentsOf(path)
		edit(contents)
		return s.reseal(contents)
	}
	withFiles := func(added map[string]string) string {
		return resealed(func(contents map[string]string) { maps.Copy(contents, added) })
	}
	set := func(contents map[string]string, value any, keys ...string) {
		var root map[string]any
		require.NoError(t, json.Unmarshal([]byte(contents["job.json"]), &root))
		node := root["job"].(map[string]any)
		for _, key := range keys[:len(keys)-1] {
			node = node[key].(map[string]any)
		}
		node[keys[len(keys)-1]] = value
		text, err := json.Marshal(root)
		require.NoError(t, err)
		contents["job.json"] = string(text)
	}
	withRecord := func(value any, keys ...string) string {
		return resealed(func(contents map[string]string) { set(contents, value, keys...) })
	}
	withCodeList := func(entry string) string {
		return resealed(func(contents map[string]string) {
			list := "[" + entry + "," + contents["lists/code.json"][1:]
			contents["lists/code.json"] = list
			set(contents, map[string]any{"sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(list))), "size": len(list)}, "code", "tree")
		})
	}
	beforeSums := strings.LastIndex(whole, "SHA256SUMS")

	before := there.holdings()
	for _, bad := range []struct{ archive, says string }{
		{"", "does not begin with handcar.json"},
		{"\x1f\x8b" + whole, "uncompressed"},
		{whole[:strings.Index(whole, "some rows")+4], "truncated"},
		{whole[:beforeSums], "truncated"},
		{whole[:len(whole)-512], "truncated"},
		{s.retar(members[:last]), "truncated"},
		{whole + "more", "data after"},
		{strings.Replace(whole, "some rows", "fake rows", 1), `"dataset/rows.csv" does not match`},
		{strings.Replace(whole, `"python",`, `"pithon",`, 1), `"job.json" does not match`},
		{strings.Replace(whole, "trained\n", "altered\n", 1), `"logs/node-0.log" does not match`},
		{withMember(tar.Header{Name: "outputs/../../../../../escaped"}), "not a plain path"},
		{withMember(tar.Header{Name: there.outside("escaped")}), "not a plain path"},
		{withMember(tar.Header{Name: "outputs/link", Typeflag: tar.TypeSymlink, Linkname: there.root}), "is a link"},
		{withMember(tar.Header{Name: "outputs/link", Typeflag: tar.TypeLink, Linkname: "job.json"}), "is a link"},
		{withMember(tar.Header{Name: "job.json"}), "twice"},
		{withHeader(`{"format": 2}`), "format 2"},
		{withHeader(`{"format": 1, "files": 2000000}`), "may have up to"},
		{withHeader(`{"format": 1, "files": 9, "bytes": 2000000000000}`), "may have up to"},
		{withHeader(`{"format": 1, "files": 9, "bytes": 10}`), "more than the archive announces"},
		{withFiles(map[string]string{"private/order.json": "{}"}), "no part of a job"},
		{withFiles(map[string]string{"logs/other.log": ""}), "no part of a job"},
		{withFiles(map[string]string{"code/extra.py": ""}), "no part of its job"},
		{withFiles(map[string]string{"outputs/a": "", "outputs/a/b": ""}), "no file can be named"},
		{withFiles(map[string]string{"dataset/rows.csv": "fake rows"}), "not the file that the job's record pins"},
		{withFiles(map[string]string{"metrics.jsonl": "loss"}), "not a point"},
		{resealed(func(contents map[string]string) { delete(contents, "code/train.py") }), `"code/train.py" is missing`},
		{withRecord("Queued", "status"), `status is "Queued"`},
		{withRecord("Running", "status"), `status is "Running"`},
		{withRecord("../../escaped", "name"), "cannot name a job"},
		{withRecord([]store.Step{{Name: "../../escaped", Status: store.StepSucceeded}}, "steps"), "not a step"},
		{withRecord("../../escaped", "failedStep"), "not one of its steps"},
		{withRecord(true, "code", "inPlace"), "in place"},
		{withRecord("../..", "code", "rel"), "outside its project"},
		{withRecord(there.root, "dataset", "path"), "in place"},
		{withRecord([]any{map[string]any{"dir": "../up"}}, "environment", "local"), "outside its project"},
		{withCodeList(`{"path": "link", "symlink": "../private"}`), "outside the job's code"},
		{withCodeList(`{"path": "link", "symlink": "` + there.root + `"}`), "outside the job's code"},
		{withCodeList(`{"path": "here", "symlink": "."}, {"path": "link", "symlink": "here/.."}`), "outside the job's code"},
		{withCodeList(`{"path": "` + strings.Repeat(".handcar-parent/", 40) + `escaped", "symlink": "x"}`), "outside the job's code"},
		{withCodeList(`{"path": ".handcar-parent/link", "symlink": "` + strings.Repeat("../", 40) + `x"}`), "outside the job's code"},
		{withCodeList(`{"path": "../escaped", "symlink": "x"}`), "not a plain path"},
	} {
		refused := there.finish(there.command("import", s.write(s.outside("bad.tar"), bad.archive)))
		assert.Equal(t, 2, refused.code, bad.says)
		assert.Contains(t, refused.stderr, bad.says)
		require.Equal(t, before, there.holdings(), bad.says)
	}
	assert.Empty(t, there.list("-A"))
	assert.NoFileExists(t, there.outside("escaped"))

	// What an export does write about the other machine leads nowhere on this one.
	mine := there.write(there.outside("mine/file"), "mine")
	there.ok("import", s.write(s.outside("odd.tar"), resealed(func(contents map[string]string) {
		for _, keys := range [][]string{{"workDir"}, {"outputDir"}, {"code", "root"}} {
			set(contents, filepath.Dir(mine), keys...)
		}
		set(contents, "impostor", "runtime", "name")
		set(contents, nil, "dataset")
		delete(contents, "dataset/rows.csv")
		delete(contents, "lists/dataset.json")
	})))
	job := there.get("good")
	assert.Equal(t, "python", job.Runtime.Name)
	assert.Equal(t, filepath.Join(there.home, "jobs/default/good/code"), job.WorkDir)
	there.exits(3, "cp", "good", "fetched")
	assert.Contains(t, there.exits(2, "rerun", "good").stderr, "--dataset", "a path in an archive is never read")
	there.ok("rerun", "good", "--dataset", mine)
	there.ok("delete", "good")
	assert.FileExists(t, mine)
}

func TestJobThatRanInPlaceTravelsAsACopy(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", `open("result", "a").write("once")`)
	s.ok("run", "--name", "direct", "--in-place", "train.py")
	there := newSandbox(t)
	there.ok("import", s.exported("direct", "--outputs"))

	assert.Contains(t, there.exits(0, "rerun", "direct", "--name", "again").stderr, "ran in place")
	assert.Equal(t, "once", there.read(there.get("again").WorkDir, "result"))
	assert.Equal(t, "once", there.read(there.get("direct").OutputDir, "result"))
	assert.Equal(t, "once", s.read(s.dir, "result"))
}

func TestASharedDatasetStaysBehind(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write(s.outside("data/huge.bin"), "")
	s.ok("run", "--name", "first", "--dataset", s.outside("data"), "--share", s.outside("data"), "--", "sh", "-c", `ls "$HANDCAR_DATASET/"`)
	s.collect("--max-size", "0")
	assert.Contains(t, s.exits(0, "rerun", "first").stderr, "shared live")
	assert.Contains(t, s.exits(0, "export", "first", "--to", s.outside("first.tar")).stderr, "was not exported")

	there := newSandbox(t)
	there.ok("import", s.outside("first.tar"))
	assert.Contains(t, there.exits(2, "rerun", "first").stderr, "--dataset")
	assert.Equal(t, "huge.bin\n", there.ok("rerun", "first", "--dataset", s.outside("data")))
}

// interruptExport signals an export of the job done while it fetches a wheel, and checks that only the earlier file is left.
func (w workbench) interruptExport(t *testing.T, signal os.Signal) (dest string, code int) {
	w.index.Add(indextest.Package{Name: "plain", Version: "1.0"})
	w.ok("run", "--name", "done", "--with", "plain", "--", "true")
	dest = w.write(w.outside("out/job.tar"), "earlier")
	downloading, resume := w.index.Stall()
	export := w.command("export", "done", "--to", dest)
	require.NoError(t, export.Start())
	w.eventually("a wheel is being fetched", isClosed(downloading))
	require.NoError(t, export.Process.Signal(signal))
	require.Error(t, export.Wait())
	resume()
	assert.Equal(t, map[string]string{"job.tar": "earlier"}, contentsUnder(t, w.outside("out")))
	return dest, export.ProcessState.ExitCode()
}

func TestCtrlCDuringExportLeavesTheEarlierFileAlone(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	dest, code := w.interruptExport(t, os.Interrupt)
	assert.Equal(t, 130, code)
	w.ok("export", "done", "--to", dest)
	w.ok("import", dest, "--name", "whole")
}

func TestCtrlCDuringImportLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.ok("run", "--name", "big", "--dataset", s.write(s.outside("rows.csv"), strings.Repeat("row\n", 1<<19)), "--", "true")
	whole, before := s.read(s.exported("big")), there.holdings()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		cmd := there.command("import", "-")
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		// A pipe holds far less, so the import is under way. The rest never comes.
		_, err = io.WriteString(input, whole[:len(whole)/2])
		require.NoError(t, err)
		require.NoError(t, cmd.Process.Signal(signal))
		require.Error(t, cmd.Wait())

		assert.Equal(t, 130, cmd.ProcessState.ExitCode(), signal)
		assert.Equal(t, before, there.holdings(), signal)
	}
	assert.Empty(t, there.list())
}
