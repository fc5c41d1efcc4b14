// Package ssh is the backend that runs jobs on another machine, given only a login there.
//
// The system's ssh starts Handcar on the host, as `handcar _serve`, and each method of the backend is a call
// to that process. It opens the host's own home, so a job belongs to the host's queue and needs no
// connection once it is submitted. A call that is safe to repeat outlasts a lost connection.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"handcar/runner"
	"handcar/runner/rpc"
	"handcar/runner/slurm"
	"handcar/spec"
)

// reconnectFor is how long a command tries to get back to a host, as after a laptop has slept.
const reconnectFor = 2 * time.Minute

// Options say which host to use.
type Options struct {
	// Destination is anything that ssh takes for one, or a cluster, as slurm://LOGIN.
	Destination string
	// Version is this program's.
	Version string
	// Log is told of connections and transfers, and gets what ssh says.
	Log io.Writer
}

// split returns what ssh connects to, and the backend that is to be served there unless that is the host's own.
func (o Options) split() (login, backend string) {
	login, isCluster := strings.CutPrefix(o.Destination, slurm.Scheme)
	if !isCluster {
		return login, ""
	}
	// Only in a URI does ssh take a port.
	if login = strings.TrimSuffix(login, "/"); strings.Contains(login, ":") {
		login = "ssh://" + login
	}
	return login, slurm.Scheme
}

// Host is a machine that is reached by SSH. It is a runner.Place, and safe for concurrent use.
type Host struct {
	Options
	// ctx ends with Disconnect.
	ctx    context.Context
	cancel context.CancelFunc

	mutex sync.Mutex
	link  *link
}

// link is one connection, from the moment that it is asked for.
type link struct {
	// ready is closed once there is a client or an error.
	ready  chan struct{}
	client *rpc.Client
	err    error
}

// Open starts to connect and returns at once, so that the handshake and the reading of a project go side by side.
func Open(options Options) (*Host, error) {
	if d, _ := options.split(); d == "" || strings.HasPrefix(d, "-") || strings.ContainsFunc(d, unicode.IsSpace) {
		return nil, spec.Invalid("--on %q is no SSH destination; write HOST, USER@HOST or ssh://USER@HOST:PORT", options.Destination)
	}
	h := &Host{Options: options}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.link = startLink(func() (*rpc.Client, error) { return h.dial(h.ctx, true) })
	return h, nil
}

func startLink(dial func() (*rpc.Client, error)) *link {
	l := &link{ready: make(chan struct{})}
	go func() {
		defer close(l.ready)
		l.client, l.err = dial()
	}()
	return l
}

// Disconnect implements runner.Place.
func (h *Host) Disconnect() {
	h.cancel()
	l := h.currentLink()
	if <-l.ready; l.err == nil {
		_ = l.client.Close() // every call has had its answer
	}
}

// Info implements runner.Backend.
func (h *Host) Info() runner.Info {
	_, backend := h.split()
	return runner.Info{Namespace: spec.DefaultNamespace, Flags: "--on " + h.Destination, Terminal: backend == ""}
}

func (h *Host) remark(format string, args ...any) {
	fmt.Fprintf(h.Log, "handcar: "+format+"\n", args...)
}

func (h *Host) currentLink() *link {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.link
}

// replace connects anew, once however many calls find the link broken.
func (h *Host) replace(broken *link) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.link != broken {
		return
	}
	h.link = startLink(func() (*rpc.Client, error) {
		_ = broken.client.Close() // it is broken anyway
		if h.ctx.Err() != nil {
			return nil, h.ctx.Err()
		}
		h.remark("lost the connection to %s, where jobs go on; reconnecting", h.Destination)
		began := time.Now()
		for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
			client, err := h.dial(h.ctx, false)
			if !errors.Is(err, runner.ErrUnreachable) {
				return client, err
			}
			if time.Since(began) > reconnectFor {
				return nil, fmt.Errorf("%w; jobs go on there, and `handcar list %s` shows them", err, h.Info().Flags)
			}
			select {
			case <-time.After(pause):
			case <-h.ctx.Done():
			}
		}
	})
}

// call makes one call. If the connection breaks it returns rpc.ErrLost, and the next call gets a new one.
func (h *Host) call(ctx context.Context, method string, args []any, results ...any) error {
	l := h.currentLink()
	select {
	case <-l.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if l.err != nil {
		return l.err
	}
	err := l.client.Call(ctx, method, args, results...)
	if errors.Is(err, rpc.ErrLost) {
		h.replace(l)
	}
	return err
}

// persist repeats what is safe to repeat until a connection has lasted through it.
func (h *Host) persist(try func() error) error {
	// A far side that dies at once, each time, must not be started for ever.
	const mostInARow, short = 20, 5 * time.Second
	for inARow := 1; ; inARow++ {
		began := time.Now()
		err := try()
		if time.Since(began) > short {
			inARow = 0
		}
		if !errors.Is(err, rpc.ErrLost) || inARow == mostInARow {
			return h.unlessLost(err)
		}
	}
}

// unlessLost is for a call that is not repeated.
func (h *Host) unlessLost(err error) error {
	if !errors.Is(err, rpc.ErrLost) {
		return err
	}
	return fmt.Errorf("%s %w: the connection broke before it had answered; `handcar list %s` shows how its jobs stand", h.Destination, runner.ErrUnreachable, h.Info().Flags)
}

// ask makes a call that is safe to repeat, and returns its result.
func ask[T any](ctx context.Context, h *Host, method string, args ...any) (result T, err error) {
	err = h.persist(func() error { return h.call(ctx, method, args, &result) })
	return result, err
}

// tell is ask for a call with no result.
func (h *Host) tell(ctx context.Context, method string, args ...any) error {
	return h.persist(func() error { return h.call(ctx, method, args) })
}
