package attempt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"handcar/runner/metrics"
	"handcar/spec"
	"handcar/store"
)

// The files of metrics are read on a timer: a watch would slow each of the job's writes. Points
// reach the database once a second at most, since every save wakes all who watch.
const (
	busyReading  = 100 * time.Millisecond
	idleReading  = time.Second
	savingPoints = time.Second
)

// Samples of the job's usage are kept a hundredth of its age apart, up to sparsestUsage, and are
// written a few at a time.
const (
	sparsestUsage = 30 * time.Second
	savingUsage   = 10 * time.Second
)

// statusFile is where Kubeflow's clients write, once amended. The job's own file is the job's to overwrite.
func statusFile(dir store.JobDir) string { return dir.Private("status.jsonl") }

func followFiles(collector *metrics.Collector, dir store.JobDir) []*metrics.File {
	return []*metrics.File{collector.Follow(statusFile(dir)), collector.Follow(dir.Metrics())}
}

// collectMetrics opens the ways for the job to report, and returns the variables that tell it of them.
func (a *Attempt) collectMetrics() (env []string, err error) {
	if a.metrics, err = metrics.Continue(a.store.Reader, a.job, a.config.Job.Metrics); err != nil {
		return nil, err
	}
	variable, err := metrics.AmendClients(a.overlay.Site, statusFile(a.dir))
	if err = errors.Join(err, touch(a.dir.Metrics())); err != nil {
		return nil, err
	}
	a.keepReading()
	env, err = a.serveStatus()
	return append(env, variable), err
}

func (a *Attempt) keepReading() {
	files, usage := followFiles(a.metrics, a.dir), &usageHistory{Attempt: a, savedAt: time.Now()}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		var taken time.Time
		for pause := busyReading; ; pause = min(2*pause, idleReading) {
			select {
			case <-time.After(pause):
			case <-stop:
				return
			}
			for _, file := range files {
				if file.Read() {
					pause = busyReading / 2
				}
			}
			if time.Since(taken) >= savingPoints {
				select {
				case a.inbox <- func() { a.takeMetrics(); usage.take() }:
					taken = time.Now()
				default:
				}
			}
		}
	}()
	a.closers = append(a.closers, func() {
		close(stop)
		<-stopped
		for _, file := range files {
			file.Finish()
		}
	})
}

// usageHistory keeps some of the monitor's samples as points.
type usageHistory struct {
	*Attempt
	sampledAt, savedAt time.Time
}

func (u *usageHistory) take() {
	m := &u.monitor
	if m.usage.Memory == 0 || m.sampledAt.Equal(m.training) || m.sampledAt.Sub(u.sampledAt) <= min(time.Since(m.training)/100, sparsestUsage) {
		return
	}
	u.sampledAt = m.sampledAt
	values := map[string]float64{store.SystemCPUs: m.usage.CPUs, store.SystemMemory: float64(m.usage.Memory)}
	if len(u.job.GPUs) > 0 {
		values[store.SystemGPU], values[store.SystemGPUMemory] = float64(m.usage.GPUPercent), float64(m.usage.GPUMemory)
	}
	step := int64(m.sampledAt.Sub(u.job.StartedAt.Time()).Seconds())
	for name, value := range values {
		point := store.Point{Step: step, Value: store.Value(value), Time: store.Time(m.sampledAt.UnixMicro())}
		u.unsavedPoints = append(u.unsavedPoints, store.History{Name: name, Points: []store.Point{point}})
	}
	// A record that is about to be saved takes the points along. Otherwise they go alone, which wakes no one.
	if !u.dirty && time.Since(u.savedAt) >= savingUsage {
		if u.savedAt = time.Now(); u.store.Update(store.Unsynced, func(tx *store.Tx) error { return tx.AddPoints(u.job, u.unsavedPoints) }) == nil {
			u.unsavedPoints = nil
		}
	}
}

// SalvageMetrics takes the lines that a dead supervisor left unread. The caller then saves the job.
func SalvageMetrics(tx *store.Tx, job *store.Job) error {
	collector, err := metrics.Continue(tx.Reader, *job, nil)
	if err != nil {
		return err
	}
	for _, file := range followFiles(collector, tx.Home.Job(job.ID)) {
		file.Finish()
	}
	points, report, fresh := collector.Take()
	if fresh {
		job.Metrics, job.Read, job.Progress = report.Metrics, report.Read, cmp.Or(report.Progress, job.Progress)
	}
	job.ExpectedEnd = 0
	return tx.AddPoints(*job, points)
}

func (a *Attempt) serveStatus() (env []string, err error) {
	token, tokenFile := rand.Text(), a.dir.Private("status-token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return nil, err
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // it costs three more sockets, and loopback has one path
	listener, err := plain.Listen(context.Background(), "tcp4", "127.0.0.1:0")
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
	values := spec.ParseEnviron(a.config.Environ)
	declared, _ := spec.Expand(a.config.Job.Env, nil)
	for _, variable := range declared {
		values[variable.Name] = variable.Value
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
