package web

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/runner/local"
	"handcar/spec"
	"handcar/store"
)

// site is a running server over a home of its own. Its jobs are records only: none is ever started.
type site struct {
	*Server
	store  *store.Store
	t      *testing.T
	origin string
}

func newSite(t *testing.T) site {
	t.Parallel()
	r, err := local.Open(store.Home(filepath.Join(t.TempDir(), "home")))
	require.NoError(t, err)
	require.NoError(t, r.SetConfig("gpus", "none"))
	server, err := Listen(r, 0)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		assert.NoError(t, <-ended)
		assert.NoError(t, r.Close())
	})
	origin, _, _ := strings.Cut(server.Link(), "/#")
	return site{server, r.Store, t, origin}
}

// add records a Complete job in the default namespace, as the changes leave it.
func (s site) add(name string, changes ...func(*store.Job)) store.Job {
	job := store.Job{ID: spec.ID{Namespace: "default", Name: name}, Status: store.Complete, Steps: []store.Step{{Name: "node-0"}}}
	for _, change := range changes {
		change(&job)
	}
	require.NoError(s.t, s.store.Update(store.Unsynced, func(tx *store.Tx) (err error) {
		job, err = tx.Insert(job, store.Submission{Spec: []byte("{}"), Manifest: []byte("{}"), Runtime: []byte("{}")})
		return err
	}))
	return job
}

// report gives the job a metric with these values, at steps from 1.
func (s site) report(job store.Job, name string, values ...float64) {
	history := store.History{Name: name}
	for i, value := range values {
		history.Points = append(history.Points, store.Point{Step: int64(i + 1), Value: store.Value(value)})
	}
	require.NoError(s.t, s.store.Update(store.Unsynced, func(tx *store.Tx) error { return tx.AddPoints(job, []store.History{history}) }))
}

func (s site) write(path, content string) {
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a request with the token, and then with these headers, given as name and value in turn.
func (s site) send(method, path string, headers ...string) reply {
	s.t.Helper()
	request, err := http.NewRequest(method, s.origin+path, nil)
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func read[T any](s site, path string) (value T) {
	s.t.Helper()
	answer := s.send(http.MethodGet, path)
	require.Equal(s.t, http.StatusOK, answer.status, answer.body)
	require.NoError(s.t, json.Unmarshal([]byte(answer.body), &value))
	return value
}
