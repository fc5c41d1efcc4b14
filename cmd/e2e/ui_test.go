package e2e

import (
	"bufio"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"handcar/runner/compare"
	"handcar/venv/indextest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePageRefusesAPortThatItCannotHave(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for port, why := range map[string]string{strconv.Itoa(taken.Addr().(*net.TCPAddr).Port): "is in use", "70000": "is not a port"} {
		refused := s.exits(2, "ui", "--port", port)
		assert.Contains(t, refused.stderr, "--port "+port+" "+why)
		assert.Empty(t, refused.stdout)
	}
}

// askPage starts `handcar ui`, and decodes its answer to one of the page's requests.
func askPage[T any](s *sandbox, path string, flags ...string) (answer T) {
	server := s.command(append([]string{"ui"}, flags...)...)
	printed, err := server.StdoutPipe()
	require.NoError(s.t, err)
	s.inBackground(server)
	link, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(s.t, err)
	address, token, _ := strings.Cut(strings.TrimSpace(link), "#token=")
	request, err := http.NewRequest(http.MethodGet, address+"api/"+path, nil)
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	require.NoError(s.t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func TestThePageShowsAJobsUncommittedPatchAndItsPackages(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.serveIndex().Add(indextest.Package{Name: "alpha", Version: "1.2"})
	git := func(args ...string) {
		require.Zero(t, s.finish(s.program("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)).code)
	}
	token := "hf_" + strings.Repeat("aB3xY9kLmQ", 4)[:34]
	for name, content := range map[string]string{"train.py": "rate = 1\n", "same.py": "pass\n", "old.py": "pass\n", "requirements.txt": "alpha\n"} {
		s.write(name, content)
	}
	git("init", "-q")
	git("add", ".")
	git("commit", "-qm", "first")
	git("rm", "-q", "old.py")
	s.write("train.py", "rate = 2\n")
	s.write("new file.py", "key = '"+token+"'\n")
	s.ok("run", "--name", "edited", "train.py")
	s.write("train.py", "rate = 3\n")
	git("commit", "-qam", "later")

	contents := askPage[compare.Contents](s, "jobs/default/edited/contents")
	assert.Equal(t, "1.2", contents.Packages["alpha"])
	require.Len(t, contents.Uncommitted, 3)
	added, edited, removed := contents.Uncommitted[0], contents.Uncommitted[1], contents.Uncommitted[2]
	assert.Contains(t, added.Patch, "+key = ")
	assert.NotContains(t, added.Patch, token)
	assert.Contains(t, edited.Patch, "-rate = 1\n+rate = 2\n")
	assert.Equal(t, []string{"old.py", ""}, []string{removed.Path, removed.Patch})

	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, ".git")))
	assert.Contains(t, askPage[compare.Contents](s, "jobs/default/edited/contents").WhyNoPatch, "cannot be compared with commit")
}
