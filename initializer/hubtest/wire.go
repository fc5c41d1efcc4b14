package hubtest

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Wire stands between a server and its clients, to watch, slow or spoil their traffic. The zero
// value passes everything on.
type Wire struct {
	mutex    sync.Mutex
	requests []Request
	fault    func(Request) Fault
	latency  time.Duration
	rate     int64
}

// Request is what a client asked.
type Request struct {
	Method, Host string
	URL          *url.URL
	Header       http.Header
}

// Fault is what to do wrong in one response. The zero value is nothing.
type Fault struct {
	// Status and Header replace the response.
	Status int
	Header http.Header
	// Hang never answers.
	Hang bool
	// CutAfter drops the connection after so many bytes of the body, and StallAfter falls silent.
	CutAfter, StallAfter int64
	IgnoreRange          bool
	// Corrupt changes the body's first byte.
	Corrupt bool
}

// SetFault has choose called for each request, one at a time. Nil ends all faults.
func (w *Wire) SetFault(choose func(Request) Fault) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.fault = choose
}

// Shape delays each response, and caps its speed unless bytesPerSecond is 0.
func (w *Wire) Shape(latency time.Duration, bytesPerSecond int64) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.latency, w.rate = latency, bytesPerSecond
}

// Requests returns those since the last Reset.
func (w *Wire) Requests() []Request {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Clone(w.requests)
}

// Reset forgets the traffic so far.
func (w *Wire) Reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.requests = nil
}

// Wrap puts a handler behind the wire.
func (w *Wire) Wrap(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		request := Request{in.Method, in.Host, in.URL, in.Header.Clone()}
		shaped := &response{ResponseWriter: out, gone: in.Context().Done()}
		w.mutex.Lock()
		w.requests = append(w.requests, request)
		if w.fault != nil {
			shaped.Fault = w.fault(request)
		}
		latency := w.latency
		shaped.rate = w.rate
		w.mutex.Unlock()
		time.Sleep(latency)
		shaped.began = time.Now()
		switch fault := shaped.Fault; {
		case fault.Hang:
			<-shaped.gone
		case fault.Status != 0:
			for name, values := range fault.Header {
				out.Header()[name] = values
			}
			out.WriteHeader(fault.Status)
		default:
			if fault.IgnoreRange {
				in.Header.Del("Range")
			}
			handler.ServeHTTP(shaped, in)
		}
	})
}

type response struct {
	http.ResponseWriter
	Fault         Fault
	gone          <-chan struct{}
	began         time.Time
	rate, written int64
}

func (r *response) Write(data []byte) (int, error) {
	if r.Fault.Corrupt && r.written == 0 && len(data) > 0 {
		data = append([]byte{^data[0]}, data[1:]...)
	}
	limit := cmp.Or(r.Fault.CutAfter, r.Fault.StallAfter)
	ends := limit > 0 && r.written+int64(len(data)) > limit
	if ends {
		data = data[:limit-r.written]
	}
	if r.rate > 0 {
		time.Sleep(time.Until(r.began.Add(time.Duration(float64(r.written) / float64(r.rate) * float64(time.Second)))))
	}
	n, err := r.ResponseWriter.Write(data)
	r.written += int64(n)
	if !ends {
		return n, err
	}
	_ = http.NewResponseController(r.ResponseWriter).Flush() // the connection is about to be dropped
	if r.Fault.StallAfter > 0 {
		<-r.gone
	}
	panic(http.ErrAbortHandler)
}
