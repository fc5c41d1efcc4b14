package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/spec/secret"
	"handcar/store"
)

func TestCredentialsReachTheJobAndOnlyPrivateFiles(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	secrets := map[string]string{}
	for _, kind := range strings.Fields("hub stored shell plain-shell flag dotenv index web") {
		secrets[kind] = kind + "-" + rand.Text()
	}
	assertClean := func(where, text string) {
		t.Helper()
		for kind, secret := range secrets {
			assert.False(t, strings.Contains(text, secret), "the %s credential is in %s", kind, where)
		}
	}
	quietly := func(code int, args ...string) {
		t.Helper()
		r := s.exits(code, args...)
		assertClean(fmt.Sprint("the output of ", args), r.stdout+r.stderr)
	}
	s.serveHub().MakePrivate("org/model", secrets["hub"])
	index := s.serveIndex()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != secrets["web"] || r.URL.Path != "/data.txt" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "samples")
	}))
	defer web.Close()
	site := strings.Replace(web.URL, "://", "://user:"+secrets["web"]+"@", 1)
	s.setenv("WANDB_API_KEY", secrets["shell"])
	s.setenv("ANYTHING", secrets["plain-shell"])
	s.write(".env", "DB="+secrets["dotenv"])
	s.write("train.sh", `echo "$STORED $WANDB_API_KEY $MY_TOKEN $(cat .env)" >"$1"`)
	applied := s.piped(secretYAML("name: keys", "ACCESS_TOKEN: "+secrets["hub"]+", value: "+secrets["stored"]), "apply", "-f", "-")
	assertClean("the output of apply", applied.stdout+applied.stderr)
	manifest := s.write("job.yaml", trainJobYAML("name: job", `runtimeRef: {name: python},
  initializer: {model: {storageUri: "hf://org/model", secretRef: {name: keys}}},
  trainer: {command: [sh, train.sh, "`+s.outside("seen")+`"], env: [{name: STORED, valueFrom: {secretKeyRef: {name: keys, key: value}}}]}`))
	run := []string{"run", "-f", manifest, "-e", "MY_TOKEN=" + secrets["flag"], "--dataset", site + "/data.txt",
		"--with", "alpha", "--index-url", index.RequireLogin("user", secrets["index"])}
	quietly(0, append(run, "--dry-run")...)
	quietly(2, append(run, "-n", "without-the-secret")...)

	// While the build is held, its processes are alive and the database's log has not been folded in.
	downloading, resume := index.Stall()
	quietly(0, append(run, "-d")...)
	s.eventually("a download is held", isClosed(downloading))
	processes := everyCommandLine(s)
	require.Contains(t, processes, s.home)
	assertClean("a process's arguments", processes)
	assertClean("the write-ahead log", s.read(s.home, "handcar.db-wal"))
	resume()
	s.await("job", store.Complete)
	assert.Equal(t, fmt.Sprintln(secrets["stored"], secrets["shell"], secrets["flag"], "DB="+secrets["dotenv"]), s.read(s.outside("seen")))

	quietly(1, "run", "--name", "refused", "--dataset", site+"/other.txt", "--", "true")
	quietly(2, "run", "--dataset", strings.Replace(site, "http", "ftp", 1), "--", "true")
	for _, command := range []string{"list -o json", "get job", "events job", "get refused", "logs refused", "logs job --step venv"} {
		quietly(0, strings.Fields(command)...)
	}
	for path, content := range contentsUnder(t, s.home) {
		if strings.HasPrefix(path, "secrets/") || strings.Contains(path, "/private/") || filepath.Base(path) == ".env" {
			info, err := os.Stat(filepath.Join(s.home, path))
			require.NoError(t, err)
			if info.Mode().Perm() == 0o600 {
				continue
			}
		}
		assertClean(path, content)
	}

	s.ok("delete", "job", "refused")
	s.ok("secret", "delete", "keys")
	for path, content := range contentsUnder(t, s.home) {
		assertClean(path+" after the delete", content)
	}
}

func TestCredentialTypedAsAnArgumentReachesOnlyTheJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	long, short := "hf_"+rand.Text(), "p-w"
	s.write("train.sh", `echo "$2"; echo "$@" > "$SEEN"`)
	run := []string{"--name", "typed", "-e", "SEEN=" + s.outside("seen"), "--", "sh", "train.sh", "--hf-token", long, "--password=" + short}
	shown := s.ok(append([]string{"run", "--dry-run"}, run...)...)
	s.ok(append([]string{"run"}, run...)...)
	require.NoError(t, os.Remove(s.outside("seen")))
	s.ok("rerun", "typed")
	assert.Equal(t, "--hf-token "+long+" --password="+short+"\n", s.read(s.outside("seen")))

	shown += s.ok("list", "-o", "json") + s.read(s.exported("typed")) + s.read(s.home, "handcar.db")
	assert.False(t, strings.Contains(shown, long))
	assert.False(t, strings.Contains(shown, "="+short))
}

func TestProjectFilesThatHoldCredentialsAreCopiedButNotStored(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	secret := rand.Text()
	s.write("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: hub}\nstringData: {ACCESS_TOKEN: "+secret+"}\n")
	s.write("ci/requirements.txt", "--index-url https://me:"+secret+"@example.invalid/simple\n")
	s.write("config.yaml", "rate: 3\n")

	for _, name := range []string{"first", "second"} {
		assert.Equal(t, 2, strings.Count(s.ok("run", "--name", name, "--", "cat", "secret.yaml", "ci/requirements.txt"), secret))
		s.ok("delete", name)
	}
	assert.Equal(t, 0, s.finish(s.program("grep", "-rq", "rate: 3", s.home)).code, "other settings are stored")
	found := s.finish(s.program("grep", "-rl", secret, s.home))
	assert.Equal(t, result{code: 1}, found)
}

func TestWhatACredentialProcessPrintsStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	s, secret := newSandbox(t), rand.Text()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	s.setenv("AWS_ENDPOINT_URL", server.URL)
	s.setenv("AWS_CONFIG_FILE", s.write(s.outside("config"), fmt.Sprintf("[default]\ncredential_process = echo %s && echo %[1]s >&2\n", secret)))
	r := s.exits(1, "run", "--name", "job", "--dataset", "s3://bucket/data", "--", "true")
	assert.Contains(t, r.stderr, "credential_process")
	assert.NotContains(t, r.stderr+s.ok("logs", "job"), secret)
}

func TestWhatAJobPrintsOfItsCredentialFilesIsNeverQuotedOrRecorded(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	dotenv, inData, login, shell := "tiger-"+rand.Text()[:5], "zebra-"+rand.Text()[:5], "otter-"+rand.Text()[:5], "moose-"+rand.Text()[:5]
	inCode := rand.Text()
	s.write("settings.py", "client_secret = '"+inCode+"'")
	s.write(".env", "DB_PASSWORD="+dotenv)
	s.write(s.outside("data/.env"), "API_SECRET="+inData)
	s.setenv("NETRC", s.write(s.outside("netrc"), "machine host login me password "+login))
	s.write("train.sh", `said="$(cut -d= -f2 .env) $(cut -d= -f2 "$HANDCAR_DATASET/.env") $(cut -d' ' -f6 "$NETRC") $MY_PASSWORD $(cut -d\' -f2 settings.py)"
		mkdir version_0; echo "note: $said" > version_0/hparams.yaml
		echo "refused $said"; false`)
	submit := s.command("run", "-d", "--name", "job", "--dataset", s.outside("data"), "--", "sh", "train.sh", dotenv)
	submit.Env = append(submit.Env, "MY_PASSWORD="+shell)
	require.Zero(t, s.finish(submit).code)

	said := s.exits(1, "wait", "job").stderr
	assert.Contains(t, said, "refused"+strings.Repeat(" "+secret.Withheld, 5))
	assert.Equal(t, strings.TrimSpace(strings.Repeat(" "+secret.Withheld, 5)), s.get("job").Hyperparameters["note"])
	s.ok("resume", "job", "--", dotenv)
	s.ok("note", "job", "tried "+login)
	s.ok("label", "job", "with="+inData)
	said += s.exits(1, "wait", "job").stderr + s.ok("get", "job") + s.ok("get", "job", "-o", "json") + s.ok("events", "job")
	log, _ := os.ReadFile(filepath.Join(s.home, "handcar.db-wal")) // it goes with the last connection
	assertHoldsNone(t, said+string(log)+s.read(s.home, "handcar.db"), dotenv, inData, login, shell, inCode)
	assert.Contains(t, s.ok("logs", "job"), dotenv, "the log is the job's own")
}
