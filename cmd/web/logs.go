package web

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"handcar/runner"
)

const (
	// frameInterval gathers a chatty job's writes into a few updates a second.
	frameInterval = 150 * time.Millisecond
	// backlogLimit is how much of a log is drawn at once. Of more, only the end is.
	backlogLimit = 4 << 20
	// firstBacklogLimit is more, since a log's last lines may lie among hours of redrawn progress bars.
	firstBacklogLimit = 32 << 20
)

// streamLog sends frames as JSON lines, until the job has ended or the page has left.
func (s *Server) streamLog(w http.ResponseWriter, r *http.Request) error {
	job, err := s.job(r)
	if err != nil {
		return err
	}
	tail, err := number(r, "tail", 1000, 1, 10_000)
	if err != nil {
		return err
	}
	screen, err := newScreen(int(tail))
	if err != nil {
		return err
	}
	unread, ended := &backlog{limit: firstBacklogLimit}, make(chan error, 1)
	options := runner.LogOptions{Step: r.URL.Query().Get("step"), Tail: int(tail), Follow: true}
	go func() { ended <- s.backend.Logs(r.Context(), job.ID, options, unread) }()

	w.Header().Set("Content-Type", "application/x-ndjson")
	for first, last := true, false; !last; first = false {
		select {
		case <-time.After(frameInterval):
		case err := <-ended:
			if last = true; err != nil && first {
				return err
			}
		}
		if written, skipped := unread.take(); len(written) > 0 || first {
			// A failed write means that the page has left, which ends Logs.
			_ = json.NewEncoder(w).Encode(screen.draw(written, skipped))
			_ = http.NewResponseController(w).Flush()
		}
	}
	return nil
}

func (s *Server) downloadLog(w http.ResponseWriter, r *http.Request) error {
	job, err := s.job(r)
	if err != nil {
		return err
	}
	step := r.URL.Query().Get("step")
	asDownload(w, job.Name+"."+step+".log")
	return s.backend.Logs(r.Context(), job.ID, runner.LogOptions{Step: step, Tail: runner.AllLines}, w)
}

// backlog keeps the end of what is written to it, so that neither one endless line nor a job that
// prints faster than the page can draw makes the page fall behind.
type backlog struct {
	mutex   sync.Mutex
	limit   int
	data    []byte
	skipped int
}

func (b *backlog) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.data = append(b.data, data...); len(b.data) > 2*b.limit {
		b.trim()
	}
	return len(data), nil
}

func (b *backlog) trim() {
	excess := max(0, len(b.data)-b.limit)
	b.data, b.skipped = append(b.data[:0], b.data[excess:]...), b.skipped+excess
}

func (b *backlog) take() (data []byte, skipped int) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.trim()
	data, skipped, b.data, b.skipped, b.limit = b.data, b.skipped, nil, 0, backlogLimit
	return data, skipped
}
