package venv_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func (w *world) assertNowhere(credential string, j *job) {
	seen := snapshot(w, w.home)
	seen["output"] = fmt.Sprint(j.log, j.env)
	for path, text := range seen {
		assert.False(w, strings.Contains(text, credential), "the credential is in %s", path)
	}
}

func TestAPasswordInPyprojectReachesTheIndexAndIsNotKept(t *testing.T) {
	for name, settings := range map[string]string{
		"index":       "dependencies = ['alpha']\n[[tool.uv.index]]\nurl = 'INDEX/simple'\ndefault = true",
		"named index": "dependencies = ['alpha']\n[tool.uv.sources]\nalpha = {index = 'own'}\n[[tool.uv.index]]\nname = 'own'\nurl = 'INDEX/simple'\nexplicit = true",
		"dependency":  "dependencies = ['alpha @ INDEX/files/alpha/alpha-1.0-py3-none-any.whl']",
	} {
		t.Run(name, func(t *testing.T) {
			w, password := newWorld(t), rand.Text()
			site := strings.TrimSuffix(w.index.RequireLogin("me", password), "/simple")
			w.setenv("UV_DEFAULT_INDEX=")
			w.write(texts{"pyproject.toml": "[project]\nname = 'p'\nversion = '1'\n" + strings.ReplaceAll(settings, "INDEX", site)})
			j := w.start(python{})
			assert.Equal(t, "1.0", j.python("import alpha; print(alpha.__version__)"))
			w.assertNowhere(password, j)
		})
	}
}

func TestAVariablesKeyInAnIndexsPathIsNotRecorded(t *testing.T) {
	w, key := newWorld(t), rand.Text()
	index := must(url.Parse(strings.TrimSuffix(w.index.URL, "/simple")))
	gate := httptest.NewServer(http.StripPrefix("/"+key, httputil.NewSingleHostReverseProxy(index)))
	defer gate.Close()
	w.setenv("INDEX_APIKEY=" + key)
	w.write(texts{"requirements.txt": "alpha @ " + gate.URL + "/${INDEX_APIKEY}/files/alpha/alpha-1.0-py3-none-any.whl\n"})
	j := w.start(python{})
	assert.Equal(t, "1.0", j.python("import alpha; print(alpha.__version__)"))
	for _, file := range must(w.cache.Wheels(t.Context(), j.env.Record, w.environ, io.Discard)) {
		assert.False(t, bytes.Contains(must(os.ReadFile(w.store.Path(file.SHA256))), []byte(key)), "the key is in %s", file.Path)
	}
	assert.NotContains(t, fmt.Sprint(j.log, j.env), key)
}
