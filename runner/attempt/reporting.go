package attempt

import (
	"cmp"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"handcar/runner/metrics"
	"handcar/store"
)

// The metrics file is read on a timer: a watch on it would slow each of the job's writes. Points
// reach the database once a second at most, since every save wakes all who watch.
const (
	busyReading  = 20 * time.Millisecond
	idleReading  = time.Second
	savingPoints = time.Second
)

// collectMetrics opens the ways for the job to report, and returns the variables that tell it of them.
func (a *Attempt) collectMetrics() (env []string, err error) {
	earlier := map[string]store.Point{}
	if a.job.Attempt > 1 {
		if err := a.store.EachRun(a.job, func(run store.History) error {
			earlier[run.Name] = run.Points[len(run.Points)-1]
			return nil
		}); err != nil {
			return nil, err
		}
	}
	a.metrics = metrics.New(a.order.Job.Metrics, earlier)
	if err := a.readMetricsFile(); err != nil {
		return nil, err
	}
	return a.serveStatus()
}

func (a *Attempt) readMetricsFile() error {
	file, err := os.OpenFile(a.dir.Metrics(), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// Earlier attempts' lines are in the database already.
	offset, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	lines, buffer := a.metrics.JSONLines(), make([]byte, 64<<10)
	read := func() bool {
		// A job that opens the file with "w" starts it anew.
		if info, err := file.Stat(); err == nil && info.Size() < offset {
			offset = 0
		}
		count, _ := io.CopyBuffer(lines, io.NewSectionReader(file, offset, 1<<62), buffer) // the next turn reads on from here
		offset += count
		return count > 0
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		saved := time.Time{}
		for pause := busyReading; ; pause = min(2*pause, idleReading) {
			select {
			case <-time.After(pause):
			case <-stop:
				read()
				lines.Flush()
				return
			}
			if read() {
				pause = busyReading / 2
			}
			if time.Since(saved) >= savingPoints {
				select {
				case a.inbox <- a.takeMetrics:
					saved = time.Now()
				default:
				}
			}
		}
	}()
	a.closers = append(a.closers, func() { close(stop); <-stopped })
	return nil
}

func (a *Attempt) serveStatus() (env []string, err error) {
	token, tokenFile := rand.Text(), a.dir.Private("status-token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, nil // with no loopback, as in a bare network namespace, the job trains without this
	}
	server := &http.Server{Handler: a.metrics.StatusHandler(a.job.ID, token), ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // it serves until the supervisor exits
	env = []string{
		"KUBEFLOW_TRAINER_SERVER_URL=http://" + listener.Addr().String() + metrics.StatusPath(a.job.ID),
		"KUBEFLOW_TRAINER_SERVER_TOKEN=" + tokenFile,
	}
	return append(env, a.bypassProxy()...), nil
}

// bypassProxy keeps the posts, and their token, from going to a proxy.
func (a *Attempt) bypassProxy() []string {
	values := map[string]string{}
	for _, entry := range a.order.Environ {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	for _, declared := range a.order.Job.Env {
		values[declared.Name] = declared.Value
	}
	exempt := cmp.Or(values["no_proxy"], values["NO_PROXY"])
	proxied := cmp.Or(values["http_proxy"], values["HTTP_PROXY"], values["all_proxy"], values["ALL_PROXY"]) != ""
	if !proxied || exempt == "*" || slices.Contains(strings.Split(exempt, ","), "127.0.0.1") {
		return nil
	}
	exempt = strings.TrimPrefix(exempt+",127.0.0.1", ",")
	return []string{"no_proxy=" + exempt, "NO_PROXY=" + exempt}
}

func (a *Attempt) takeMetrics() {
	if points, report, fresh := a.metrics.Take(); fresh {
		a.unsavedPoints, a.job.Reported, a.dirty = append(a.unsavedPoints, points...), report, true
	}
}

// finishMetrics is called once the job's output and its metrics file have been read to their ends.
func (a *Attempt) finishMetrics() {
	if a.metrics == nil {
		return
	}
	a.takeMetrics()
	a.job.ExpectedEnd = 0
	for _, complaint := range a.metrics.Complaints() {
		a.notice(complaint)
	}
}
