package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec/secret"
)

// madeUpToken has GitHub's format.
func madeUpToken() string { return "ghp_x1" + (rand.Text() + rand.Text())[:34] }

// madeUpHash has the format of a commit, and of W&B's keys.
func madeUpHash() string {
	sum := make([]byte, 20)
	rand.Read(sum)
	return hex.EncodeToString(sum)
}

func assertHoldsNone(t *testing.T, text string, credentials ...string) {
	t.Helper()
	for i, credential := range credentials {
		assert.False(t, strings.Contains(text, credential), "credential %d is there", i)
	}
}

func TestExportFindsCredentialsThatNoVariableNames(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	inScript, inConfig, alone, kaggle, loggedIn := madeUpToken(), madeUpHash(), madeUpHash(), madeUpHash(), madeUpHash()
	revision := madeUpHash()
	s.write("config.yaml", "wandb_api_key: "+inConfig+"\nrevision: "+revision+"\n")
	s.write("wandb_key.txt", alone+"\n")
	s.write(s.outside("data/kaggle.json"), `{"username": "me", "key": "`+kaggle+`"}`)
	s.write(s.outside("data/rows.csv"), "rows")
	s.write(s.outside("user/.netrc"), "machine example.com login user password "+loggedIn)
	s.write("train.sh", `t=`+inScript+`
		awk '{print $NF}' config.yaml wandb_key.txt ~/.netrc; cut -d'"' -f8 "$HANDCAR_DATASET/kaggle.json"
		echo $t | gzip > history.gz; echo loss | gzip > clean.gz; echo "used $t" > notes.txt`)
	s.ok("run", "--name", "job", "--dataset", s.outside("data"), "--", "sh", "train.sh")

	path := s.outside("job.tar")
	said := s.exits(0, "export", "job", "--outputs", "--to", path).stderr
	assertHoldsNone(t, s.read(path)+said, inScript, inConfig, alone, kaggle, loggedIn)
	contents := s.contentsOf(path)
	assert.Equal(t, "wandb_api_key: "+secret.Withheld+"\nrevision: "+revision+"\n", contents["code/config.yaml"])
	assert.Equal(t, "used "+secret.Withheld+"\n", contents["outputs/notes.txt"])
	assert.Contains(t, contents["logs/node-0.log"], revision)
	assert.Contains(t, contents, "outputs/clean.gz")
	assert.NotContains(t, contents, "outputs/history.gz")
	for _, name := range strings.Fields("code/train.sh code/config.yaml wandb_key.txt dataset/kaggle.json outputs/history.gz outputs/notes.txt logs/node-0.log") {
		assert.Contains(t, said, name)
	}
	newSandbox(t).ok("import", path)
}

func TestExportAsksBeforeItAltersWhatAJobTrainsOn(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	token, inDotenv := madeUpToken(), rand.Text()
	s.write(s.outside("data/rows.jsonl"), "{}\n"+`{"text": "`+token+`"}`)
	s.write(s.outside("data/db.env"), "DB_PASSWORD="+inDotenv)
	s.write("train.py", `login = dict(password="hunter2")`)
	s.write("extra.csv", "text\n"+token)
	s.ok("run", "--name", "job", "--dataset", s.outside("data"), "train.py")

	path := s.outside("job.tar")
	refused := s.exits(2, "export", "job", "--to", path).stderr
	assert.Contains(t, refused, "code/extra.csv (a GitHub token, line 2)\n  code/train.py (the value of password, line 1)\n  dataset/rows.jsonl (a GitHub token, line 2)")
	assertHoldsNone(t, refused, token, "hunter2")
	assert.NoFileExists(t, path)
	assert.Empty(t, s.exits(2, "export", "job", "--to", "-").stdout)
	assert.Contains(t, s.exits(2, "export", "job", "--to", path, "--keep", "datset").stderr, "datset")

	contents := s.contentsOf(s.exported("job", "--keep", "dataset/", "--mask", "code/train.py", "--keep", "code/extra.csv"))
	assert.Contains(t, contents["dataset/rows.jsonl"], token)
	assert.NotContains(t, contents, "dataset/db.env")
	assert.Equal(t, `login = dict(password="`+secret.Withheld+`")`, contents["code/train.py"])

	path = s.exported("job", "--mask", "dataset", "--mask", "code")
	assertHoldsNone(t, s.read(path), token, inDotenv)
	there := newSandbox(t)
	there.ok("import", path)
	assert.Contains(t, there.exits(0, "rerun", "job").stderr, "dataset/rows.jsonl")
}

func TestDataThatOnlyLooksLikeCredentialsTravelsUnchanged(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	files := map[string]string{
		"samples.json":   `[{"token": "` + madeUpHash()[:32] + `", "sample_token": "` + madeUpHash()[:32] + `", "key": "` + madeUpHash() + `"}]`,
		"tokenizer.json": `{"eos_token": "<|endoftext|>", "vocab": {"password": 28712, "secret": 21078, "api_key": 5}}`,
		"answers.jsonl":  `{"text": "try postgres://me:hunter2@localhost with password='secret123', or the key AKIA` + `IOSFODNN7EXAMPLE"}`,
		"revision.txt":   madeUpHash(),
	}
	for name, content := range files {
		s.write(name, content)
		s.write(s.outside("data/"+name), content)
	}
	s.setenv("CACHE_KEY", files["revision.txt"])
	s.ok("run", "--name", "job", "--dataset", s.outside("data"), "--", "true")
	contents := s.contentsOf(s.exported("job"))
	for name, content := range files {
		assert.Equal(t, []string{content, content}, []string{contents["code/"+name], contents["dataset/"+name]})
	}
	assert.NotContains(t, strings.Join(slices.Collect(maps.Values(contents)), ""), secret.Withheld)
}

func TestExportSearchesLocalPackages(t *testing.T) {
	t.Parallel()
	w := newWorkbench(t)
	token, unnamed := madeUpToken(), "x"+rand.Text()
	w.write(w.outside("lib/pyproject.toml"), "[project]\nname = 'lib'\nversion = '1'\n[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n")
	w.write(w.outside("lib/src/lib/__init__.py"), "")
	w.write(w.outside("lib/.envrc"), "export API="+unnamed)
	w.write(w.outside("lib/kaggle.json"), `{"key": "`+unnamed+`"}`)
	w.ok("run", "--name", "clean", "--with", w.outside("lib"), "--", "python", "-c", "import lib")
	path := w.exported("clean")
	assertHoldsNone(t, w.read(path), unnamed)
	there := newBareMachine(t)
	there.ok("import", path)
	there.ok("rerun", "clean", "--offline")

	w.write(w.outside("lib/src/lib/__init__.py"), "T = '"+token+"'")
	w.ok("run", "--name", "leaky", "--with", w.outside("lib"), "--", "python", "-c", "import lib")
	assert.Contains(t, w.exits(2, "export", "leaky", "--to", path, "--mask", "environment").stderr, "a GitHub token in lib/__init__.py")
}

func TestDiffPrintsNoCredential(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	var credentials []string
	for _, name := range []string{"a", "b"} {
		token, key, inShell := madeUpToken(), madeUpHash(), "chosen-by-"+name+"1"
		s.setenv("DB_PASSWORD", inShell)
		s.write("train.py", "hub = '"+token+"'\ndb = '"+inShell+"'\nrate = '"+name+"'\n")
		s.write("wandb_key.txt", key)
		s.ok("run", "--name", name, "train.py")
		credentials = append(credentials, token, key, inShell)
	}
	shown := s.exits(0, "diff", "a", "b")
	assert.Contains(t, shown.stdout, "-rate = 'a'\n+rate = 'b'\n")
	assert.Contains(t, shown.stderr, "train.py")
	assertHoldsNone(t, shown.stdout+shown.stderr+s.ok("diff", "a", "b", "-o", "json"), credentials...)
}

func TestMessagesQuoteNoCredential(t *testing.T) {
	t.Parallel()
	s, token := newSandbox(t), madeUpToken()
	said := s.exits(3, "get", token).stderr + s.exits(2, "run", "-l", "key="+token, "--", "true").stderr
	s.exits(1, "run", "--name", "job", "--", "sh", "-c", "echo refused $0; false", token)
	said += s.ok("get", "job") + s.exits(1, "wait", "job").stderr
	assert.Contains(t, said, "refused "+secret.Withheld)
	assertHoldsNone(t, said, token)
}

func TestARerunReplaysSettingsAndRenewsCredentials(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hash := madeUpHash()
	for name, value := range map[string]string{"LABEL_KEY": "fine_label", "SHUFFLE_KEY": hash, "SPEAKER_TOKEN": "speaker_one", "HF_TOKEN": "expired"} {
		s.setenv(name, value)
	}
	s.ok("run", "--name", "job", "--", "sh", "-c", "echo $LABEL_KEY $SHUFFLE_KEY $SPEAKER_TOKEN $HF_TOKEN")
	for name, value := range map[string]string{"LABEL_KEY": "coarse_label", "SHUFFLE_KEY": madeUpHash(), "SPEAKER_TOKEN": "speaker_two", "HF_TOKEN": "renewed"} {
		s.setenv(name, value)
	}
	assert.Equal(t, "fine_label "+hash+" speaker_one renewed\n", s.ok("rerun", "job"))
}

func TestAFolderNamedLikeAPasswordIsStillFound(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.setenv("DB_PASSWORD", "resnet50_v2")
	s.write("resnet50_v2/train.py", "open('result', 'w').write('ok'); print('trained')")
	project := s.dir
	s.dir += "/resnet50_v2"
	s.ok("run", "--name", "job", "--project", project, "train.py")
	assert.Equal(t, "trained\n", s.ok("rerun", "job"))
	assert.Contains(t, s.ok("outputs", "job"), "result")
	there.ok("import", s.exported("job"))
	assert.Equal(t, "trained\n", there.ok("rerun", "job"))
}

func TestAnImportedJobNeverRunsWithAWithheldValue(t *testing.T) {
	t.Parallel()
	s, there := newSandbox(t), newSandbox(t)
	s.write("train.sh", `echo "$EOS_TOKEN $SHUFFLE_KEY ${HF_TOKEN-unset} $*"`)
	s.ok("run", "--name", "job", "-e", "EOS_TOKEN=<|endoftext|>", "-e", "SHUFFLE_KEY="+madeUpHash(), "-e", "HF_TOKEN=mine", "--", "sh", "train.sh", "--api-key", "mine")
	require.Equal(t, "<|endoftext|>", s.get("job").Env["EOS_TOKEN"])
	there.ok("import", s.exported("job"))

	assert.Contains(t, there.exits(2, "rerun", "job").stderr, "-e SHUFFLE_KEY=VALUE")
	assert.Contains(t, there.exits(2, "rerun", "job", "-e", "SHUFFLE_KEY=7").stderr, "after --")
	const want = "<|endoftext|> 7 unset --api-key theirs\n"
	assert.Equal(t, want, there.ok("rerun", "job", "--name", "again", "-e", "SHUFFLE_KEY=7", "--", "--api-key", "theirs"))
	assert.Equal(t, want, there.ok("rerun", "again"))
}

func TestAResumedJobHasTheValuesThatItsRecordWithholds(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	inShell, declared, typed, inFile := madeUpToken(), madeUpToken(), madeUpToken(), madeUpToken()
	s.setenv("GITHUB_TOKEN", inShell)
	s.write(".env", "KEY="+inFile)
	s.write("train.sh", `echo $GITHUB_TOKEN $API_KEY $2 $(cat .env); test $HANDCAR_ATTEMPT = 2`)
	first := s.exits(1, "run", "--name", "job", "-e", "API_KEY="+declared, "--", "sh", "train.sh", "--token", typed).stdout
	require.Equal(t, inShell+" "+declared+" "+typed+" KEY="+inFile+"\n", first)
	s.setenv("GITHUB_TOKEN", "")
	s.write(".env", "")
	s.ok("resume", "job")
	s.ok("wait", "job")
	assert.Equal(t, first+first, s.ok("logs", "job"))
	assertHoldsNone(t, s.ok("get", "job", "-o", "json"), inShell, declared, typed, inFile)
}
