package attempt

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"handcar/runner/metrics"
	"handcar/runner/prepare"
	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/store"
)

// Samples of the job's usage are kept a hundredth of its age apart, up to this.
const sparsestUsage = 30 * time.Second

// reporting is what the attempt has last passed on from, and to, its collector of metrics.
type reporting struct {
	notices   []string
	sampledAt time.Time
}

// statusToken is the file that holds what the job must send with its posts.
const statusToken = "status-token"

// statusFile is where Kubeflow's clients write, once amended. The job's own file is the job's to overwrite.
func statusFile(dir store.JobDir) string { return dir.Private("status.jsonl") }

// startFile says which attempt last began to train, and when.
func startFile(dir store.JobDir) string { return dir.Private("training-began") }

// readStart fails if the job's latest attempt has not begun to train.
func readStart(dir store.JobDir, job store.Job) (start metrics.Start, err error) {
	text, err := os.ReadFile(startFile(dir))
	if err != nil {
		return start, err
	}
	info, err := os.Stat(startFile(dir))
	if err != nil {
		return start, err
	}
	start.FileTime = info.ModTime()
	_, err = fmt.Sscanf(string(text), fmt.Sprint(job.Attempt, " %d"), &start.Time)
	return start, err
}

// metricsConfig says where a job reports, apart from its output and the user's own project.
func metricsConfig(home store.Home, job store.Job) (config metrics.Config, err error) {
	dir := home.Job(job.ID)
	config = metrics.Config{Job: job, Lines: []string{statusFile(dir), dir.Metrics()}, Credentials: scrub.For(home, job)}
	if config.Start, err = readStart(dir, job); err == nil {
		config.Folders = []metrics.Folder{{Path: string(dir), Skip: []string{dir.Private(""), dir.Logs(), dir.Venv(), dir.Attempts(), dir.Workspace("dataset")}}}
		config.Announcements = func(dir store.JobDir) string { return metrics.AnnouncementsOf(statusFile(dir)) }
	}
	return config, err
}

// collectMetrics opens the ways for the job to report, and returns the variables that tell it of them.
func (a *Attempt) collectMetrics() (env []string, err error) {
	if err = errors.Join(touch(a.dir.Metrics()), os.WriteFile(startFile(a.dir), fmt.Append(nil, a.job.Attempt, int64(store.Now())), 0o600)); err != nil {
		return nil, err
	}
	config, err := a.collectorConfig()
	if err != nil {
		return nil, err
	}
	if log, err := os.Stat(a.dir.Log(spec.NodeStep(0))); err == nil {
		config.LogStart = log.Size()
	}
	if a.metrics, err = metrics.New(a.store.Reader, config); err != nil {
		return nil, err
	}
	a.metrics.Follow(func() {
		select {
		case a.inbox <- func() { a.passOnNotices(false); a.sampleUsage() }:
		default:
		}
	})
	env, err = a.serveStatus(a.metrics, a.dir.Private(statusToken))
	return append(env, metrics.ClientsVariable(statusFile(a.dir))), err
}

// collectorConfig is that of the attempt's collector, once the start of training has been written down.
func (a *Attempt) collectorConfig() (metrics.Config, error) {
	config, err := metricsConfig(a.store.Home, a.job)
	config.Picks, config.Update = a.config.Job.Metrics, a.updater()
	if root := a.config.Code.Root; a.config.Code.InPlace {
		config.Folders = append(config.Folders, metrics.Folder{Path: root, Skip: []string{a.store.Home.Root()}, Rival: func(since time.Time) string {
			name, _ := a.store.RivalInPlace(config.Job, root, store.Time(since.UnixMicro())) // a database that cannot be read takes no points either
			return name
		}})
	}
	return config, err
}

// updater returns how the collector changes the record, from its own goroutine.
func (a *Attempt) updater() func(func(*store.Tx, *store.Job) error) error {
	id, attemptID := a.job.ID, a.family.AttemptID
	return func(change func(*store.Tx, *store.Job) error) error {
		return a.store.Update(store.Unsynced, func(tx *store.Tx) error {
			job, err := tx.Job(id)
			if err != nil {
				return err
			}
			if job.Control == nil || job.Control.AttemptID != attemptID {
				return ErrNotAdmitted
			}
			return change(tx, &job)
		})
	}
}

// sampleUsage keeps some of the monitor's samples as points.
func (a *Attempt) sampleUsage() {
	m := &a.monitor
	if m.usage.Memory == 0 || m.sampledAt.Equal(m.training) || m.sampledAt.Sub(a.reporting.sampledAt) <= min(time.Since(m.training)/100, sparsestUsage) {
		return
	}
	a.reporting.sampledAt = m.sampledAt
	values := map[string]float64{store.SystemCPUs: m.usage.CPUs, store.SystemMemory: float64(m.usage.Memory)}
	if len(a.job.GPUs) > 0 {
		values[store.SystemGPU], values[store.SystemGPUMemory] = float64(m.usage.GPUPercent), float64(m.usage.GPUMemory)
	}
	step := int64(m.sampledAt.Sub(a.job.StartedAt.Time()).Seconds())
	var samples []store.History
	for name, value := range values {
		point := store.Point{Step: step, Value: store.Value(value), Time: store.Time(m.sampledAt.UnixMicro())}
		samples = append(samples, store.History{Name: name, Points: []store.Point{point}})
	}
	a.metrics.AddUsage(samples)
}

// passOnNotices also takes out of the record those that no longer hold. They stay among the events.
func (a *Attempt) passOnNotices(ended bool) {
	current := a.metrics.Notices(ended)
	for i, notice := range current {
		if current[i] = a.redactor.String(notice); !slices.Contains(a.reporting.notices, current[i]) {
			a.notice(notice)
		}
	}
	a.job.Notices = slices.DeleteFunc(a.job.Notices, func(notice string) bool {
		withdrawn := slices.Contains(a.reporting.notices, notice) && !slices.Contains(current, notice)
		a.dirty = a.dirty || withdrawn
		return withdrawn
	})
	a.reporting.notices = current
}

// finishMetrics is called once the job's output has been read to its end.
func (a *Attempt) finishMetrics() {
	if a.metrics == nil {
		return
	}
	if err := a.metrics.Finish(); err != nil && a.outcome.Status == store.Complete {
		// Were it Complete, it would be ranked by a value that is not its last.
		a.outcome = nil
		a.check(fmt.Errorf("save the job's last metrics: %w", err))
	}
	a.passOnNotices(true)
}

// SalvageMetrics takes what a dead supervisor left unread, and saves the job.
func SalvageMetrics(tx *store.Tx, job *store.Job) error {
	run, runErr := prepare.ReadRunConfig(tx.Home.Job(job.ID))
	config, _ := metricsConfig(tx.Home, *job) // an attempt that never trained has no folders to search
	// In the user's project, anything may have been logged since the supervisor died.
	if runErr != nil || run.Code.InPlace {
		config.Folders, config.Announcements = nil, nil
	}
	return metrics.Salvage(tx, job, config)
}

func (a *Attempt) serveStatus(collector *metrics.Collector, tokenFile string) (env []string, err error) {
	token := rand.Text()
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return nil, err
	}
	if env = a.statusVariables(tokenFile); env != nil {
		server := &http.Server{Handler: collector.StatusHandler(a.job.ID, token), ReadTimeout: time.Minute}
		go func() { _ = server.Serve(a.reserved.status) }() // it serves until the supervisor exits
	}
	return env, nil
}

// statusVariables reserves the address to which the job posts, and tells of it.
func (a *Attempt) statusVariables(tokenFile string) []string {
	if a.reserved.status == nil {
		var plain net.ListenConfig
		plain.SetMultipathTCP(false) // it costs three more sockets, and loopback has one path
		listener, err := plain.Listen(context.Background(), "tcp4", "127.0.0.1:0")
		if err != nil {
			return nil // with no loopback, as in a bare network namespace, the job trains without this
		}
		a.reserved.status = listener
	}
	return append(a.bypassProxy(),
		"KUBEFLOW_TRAINER_SERVER_URL=http://"+a.reserved.status.Addr().String()+metrics.StatusPath(a.job.ID),
		"KUBEFLOW_TRAINER_SERVER_TOKEN="+tokenFile)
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
