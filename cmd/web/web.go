// Package web is the page behind `handcar ui`: the files under page/, and the JSON that they read.
// It is presentation only. It reads and changes jobs through a runner.Backend, whichever that is.
//
// The page's own files are public; all else needs the token (guard.go). What a job wrote reaches the
// browser as JSON strings or inert downloads, and the page puts it on screen only as text.
package web

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"handcar/runner"
	"handcar/spec"
	"handcar/store"
)

//go:embed page
var page embed.FS

// Server serves one backend on loopback.
type Server struct {
	backend  runner.Backend
	listener net.Listener
	token    string
}

// Listen takes a loopback port, or with 0 any that is free.
func Listen(backend runner.Backend, port int) (*Server, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return &Server{backend: backend, listener: listener, token: rand.Text()}, err
}

// Port is the port that the server took.
func (s *Server) Port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// Link opens the page. The token is in the fragment, which a browser sends to nobody.
func (s *Server) Link() string { return "http://" + s.listener.Addr().String() + "/#token=" + s.token }

// Serve answers until ctx is done.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) api() map[string]handler {
	const job, sweep = "/api/jobs/{namespace}/{name}", "/api/sweeps/{namespace}/{name}"
	return map[string]handler{
		"GET /api/changes":          asJSON(s.awaitChange),
		"GET /api/ticket":           asJSON(s.issueTicket),
		"GET /api/jobs":             asJSON(s.listJobs),
		"GET " + job:                s.aboutJob(s.describeJob),
		"GET " + job + "/contents":  s.aboutJob(s.describeContents),
		"GET " + job + "/log":       s.streamLog,
		"GET " + job + "/log/raw":   s.downloadLog,
		"GET " + job + "/outputs":   s.aboutJob(s.listOutputs),
		"GET " + job + "/output":    s.downloadOutput,
		"GET " + job + "/images":    s.aboutJob(s.listImages),
		"GET " + job + "/image":     s.downloadImage,
		"POST " + job + "/stop":     s.aboutJob(s.stopJob),
		"POST " + job + "/rerun":    s.aboutJob(s.rerunJob),
		"POST " + job + "/annotate": s.aboutJob(s.annotateJob),
		"GET /api/sizes":            asJSON(s.measureJobs),
		"GET /api/chart":            asJSON(s.layChart),
		"GET /api/readings":         asJSON(s.readChart),
		"GET /api/comparison":       asJSON(s.describeComparison),
		"GET /api/diff":             asJSON(s.diffJobs),
		"GET /api/sweeps":           asJSON(s.listSweeps),
		"GET " + sweep:              asJSON(s.rankSweep),
		"POST " + sweep + "/stop":   s.aboutSweep(s.stopSweep),
		"POST " + sweep + "/rerun":  s.aboutSweep(s.rerunSweep),
		"GET /api/queue":            asJSON(s.describeQueue),
		"GET /api/gpus":             asJSON(s.describeGPUs),
	}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range s.api() {
		mux.Handle(pattern, s.needingToken(handle))
	}
	files, _ := fs.Sub(page, "page") // fails only on an ill-formed name
	mux.Handle("GET /", http.FileServerFS(files))
	return guarded(mux)
}

// handler returns its error before it has written anything.
type handler func(http.ResponseWriter, *http.Request) error

// refusal is an error with an HTTP status of its own.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	refused := refusal{status: http.StatusInternalServerError}
	switch {
	case errors.As(err, &refused):
	case errors.As(err, new(*spec.InputError)):
		refused.status = http.StatusBadRequest
	case errors.Is(err, store.ErrNotFound):
		refused.status = http.StatusNotFound
	}
	http.Error(w, err.Error(), refused.status)
}

// object is a JSON object.
type object = map[string]any

func asJSON(answer func(*http.Request) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := answer(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(value)
	}
}

// askEach asks about several items at a time, since a backend may be a round trip away.
func askEach[Item, Answer any](items []Item, ask func(Item) (Answer, error)) ([]Answer, error) {
	answers := make([]Answer, len(items))
	var group errgroup.Group
	group.SetLimit(8)
	for i, item := range items {
		group.Go(func() (err error) {
			answers[i], err = ask(item)
			return err
		})
	}
	return answers, group.Wait()
}

// number reads a parameter that may be absent.
func number(r *http.Request, name string, absent, least, most int64) (int64, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return absent, nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < least || value > most {
		return 0, spec.Invalid("%s is %q; give a whole number from %d to %d", name, text, least, most)
	}
	return value, nil
}

// longestWait also bounds how stale the page can be about what nobody announces, such as GPU use.
const longestWait = 4 * time.Second

// awaitChange answers with the home's version once that differs from the one seen, or after longestWait.
func (s *Server) awaitChange(r *http.Request) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), longestWait)
	defer cancel()
	var version string
	err := s.backend.Watch(ctx, func() (done bool, err error) {
		version, err = s.backend.Revision(ctx)
		return version != r.URL.Query().Get("seen"), err
	})
	if ctx.Err() != nil {
		err = nil
	}
	return version, err
}
