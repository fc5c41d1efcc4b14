package main

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// A scene is one way in which a home can be large.
type scene struct {
	what  string
	usual int
	set   func(h home, size int) []probe
}

func scenes(b *bench) []scene {
	return []scene{
		{"A dataset of %s files", b.size(10_000, 100), withDataset},
		{"A project of %s files", b.size(2000, 100), withProject},
		{"%s output files", b.size(2000, 100), withOutputs},
		{"%s log lines and points", b.size(100_000, 100), withReports},
		{"%s finished jobs", b.size(2000, 20), withHistory},
		{"%s queued jobs", b.size(100, 5), withQueue},
		{"A sweep of %s trials", b.size(100, 5), withSweep},
		{"A search of %s trials", b.size(20, 2), withSearch},
		{"%s scalars in a TensorBoard file", b.size(30_000, 100), withEvents},
		{"%s waiters at once", b.size(7, 1), withWaiters},
	}
}

// flushed keeps a probe from paying for what earlier ones wrote.
func flushed(probes ...probe) []probe {
	for i, p := range probes {
		probes[i].do = func() cost {
			syscall.Sync()
			return p.do()
		}
	}
	return probes
}

func withDataset(h home, files int) []probe {
	data, archive := h.writeFiles(fmt.Sprint("data", files), files), h.path(fmt.Sprint(files, ".tar"))
	return flushed(
		h.byJob("First job", once, "run", "--name", "first", "--dataset", data, "--", "true"),
		h.byJob("Next job", once, "run", "--dataset", data, "--", "true"),
		h.byCommand("`export`", once, "export", "first", "--to", archive),
		h.newHome().byCommand("`import`", once, "import", archive),
		h.byCommand("The first `gc`", once, "gc"),
		h.byCommand("`gc` again", thrice, "gc"),
		h.byCommand("`doctor`", thrice, "doctor"),
	)
}

func withProject(h home, files int) []probe {
	dir, page := fmt.Sprint("code", files), h.byPage()
	return flushed(
		h.byCommand("First job", once, "run", "--name", "first", "--project", h.writeFiles(dir, files), "--", "true"),
		h.byJob("`rerun`", once, "rerun", "first", "--name", "next"),
		h.byJob("`rerun --current`", once, "rerun", "first", "--current"),
		h.bySDK(thrice, dir, "train"),
		h.byCommand("`diff`", thrice, "diff", "first", "next"),
		page("compare", thrice, "GET diff?job=default/first&job=default/next"),
		h.byCommand("`delete`", once, "delete", "next"),
		page("rerun", once, "POST jobs/default/first/rerun"),
	)
}

func withOutputs(h home, files int) []probe {
	run(h.handcar("run", "--name", "job", "--", "cp", "-r", h.writeFiles(fmt.Sprint("results", files), files), "/workspace/output"))
	return flushed(
		h.byCommand("`outputs`", thrice, "outputs", "job"),
		h.byPage()("outputs", thrice, "GET jobs/default/job/outputs"),
		h.byCommand("`list --size`", thrice, "list", "--size"),
		h.byCommand("`prune --dry-run`", thrice, "prune", "--dry-run", "job"),
		h.byJob("`run --from`", once, "run", "--name", "brought", "--from", "job", "--", "cp", "-r", ".", "/workspace/output"),
		h.byCommand("`cp`", once, "cp", "job", h.path(fmt.Sprint("copied", files))),
		h.byPage()("sizes", thrice, "GET sizes?job=default/job"),
		h.byCommand("`prune`", once, "prune", "brought"),
		h.bySDK(once, "project", "delete_job", "job"),
	)
}

func withReports(h home, lines int) []probe {
	page := h.byPage()
	return []probe{
		h.byJob("The job", once, "run", "--name", "job", "--metric", "loss", "--", "seq", "--format", "loss=%.0f", fmt.Sprint(lines)),
		h.byCommand("`logs`", thrice, "logs", "job"),
		h.byCommand("`attach`", thrice, "attach", "job"),
		h.bySDK(thrice, "project", "get_job_logs", "job"),
		page("log", thrice, "GET jobs/default/job/log"),
		h.byCommand("`metrics -o json`", thrice, "metrics", "job", "-o", "json"),
		h.bySDK(thrice, "project", "get_job_metrics", "job"),
		h.byCommand("`metrics --pick`", once, "metrics", "job", "--pick", "again=loss=([0-9]+)"),
		page("chart", thrice, "GET chart?job=default/job&metric=loss"),
	}
}

func withHistory(h home, jobs int) []probe {
	run(h.handcar("run", "--name", "done", "--", "true", "--lr=0.1", "--seed=0"))
	h.multiply("done", jobs-1)
	page := h.byPage()
	return []probe{
		h.byCommand("`list -o json`", thrice, "list", "-o", "json"),
		h.bySDK(thrice, "project", "list_jobs"),
		h.byCommand("`list --search --sort`", thrice, "list", "--search", "done-7", "--sort", "loss"),
		page("table", thrice, "GET jobs"),
		h.byCommand("`list --where --group`", thrice, "list", "--where", "lr<1", "--group", "seed"),
		h.byCommand("`list -o csv`", thrice, "list", "-o", "csv"),
		page("table, by a parameter", thrice, "GET jobs?where=lr%3C1&sort=seed"),
		h.byCommand("`label`", thrice, "label", "done", "keep=yes"),
		h.byCommand("`note`", thrice, "note", "done", "the first"),
		h.byCommand("`params`", thrice, "params", "done"),
		h.bySDK(thrice, "project", "get_job_parameters", "done"),
		h.byCommand("`events`", thrice, "events", "done"),
		h.byCommand("`wait`", thrice, "wait", "done"),
		h.byCommand("`runtime list`", thrice, "runtime", "list"),
		h.bySDK(thrice, "project", "get_job", "done"),
		h.bySDK(thrice, "project", "get_job_events", "done"),
		page("job", thrice, "GET jobs/default/done"),
		h.byCommand("`gc`", thrice, "gc"),
		h.byCommand("`doctor`", thrice, "doctor"),
		h.byCommand("`delete --all`", once, "delete", "--all"),
	}
}

func withQueue(h home, jobs int) []probe {
	run(h.handcar("run", "-d", "-n", otherNamespace, "--cpus", "2", "--", "sleep", "1800"))
	manifest := string(output(h.handcar("run", "--dry-run", "--name", "job-name", "--", "true")))
	var names, manifests []string
	for i := range jobs {
		names = append(names, fmt.Sprint("job-", i))
		manifests = append(manifests, strings.Replace(manifest, "job-name", names[i], 1))
	}
	return flushed(
		h.byCommand("`apply`", once, "apply", "-f", h.write(fmt.Sprint("queue", jobs, "/jobs.yaml"), strings.Join(manifests, "---\n"))),
		h.byPage()("queue", thrice, "GET queue"),
		h.byCommand("`config set`", thrice, "config", "set", "cpus", "2"),
		h.byCommand("`suspend --all`", once, "suspend", "--all"),
		h.byCommand("`resume`", once, append([]string{"resume"}, names...)...),
		h.byCommand("`stop --all`", once, "stop", "--all"),
	)
}

func withSweep(h home, trials int) []probe {
	page, archive := h.byPage(), h.path(fmt.Sprint("sweep", trials, ".tar"))
	return []probe{
		h.byCommand("`sweep`, to its end", once, "sweep", "--name", "grid", "--param", fmt.Sprint("x=1..", trials), "--minimize", "loss", "--", "echo", "loss={x}"),
		h.byCommand("`sweep rank`", thrice, "sweep", "rank", "grid"),
		h.byCommand("`sweep list`", thrice, "sweep", "list"),
		page("ranking", thrice, "GET sweeps/default/grid"),
		h.byCommand("`sweep rank -o csv`", thrice, "sweep", "rank", "grid", "-o", "csv"),
		h.byCommand("`sweep rank --pick`", once, "sweep", "rank", "grid", "--pick", "again=loss=([0-9]+)"),
		h.bySDK(thrice, "project", "optimizer.get_job", "grid"),
		h.bySDK(thrice, "project", "optimizer.get_best_results", "grid"),
		h.bySDK(thrice, "project", "optimizer.list_jobs"),
		h.byCommand("`export`", once, "export", "grid", "--to", archive),
		h.newHome().byCommand("`import`", once, "import", archive),
	}
}

// withSearch has trials that report their whole curve at once, so that the search's own work is all that is timed.
func withSearch(h home, trials int) []probe {
	search := func(name string, trials int, flags ...string) []string {
		return slices.Concat([]string{"sweep", "--name", name, "--trials", fmt.Sprint(trials), "--param", "x=0.0..1.0", "--param", "y=log:1e-4..1.0", "--minimize", "loss", "--no-args"},
			flags, []string{"--", "sh", "-c", `for epoch in $(seq 27); do echo loss={x}; done`})
	}
	run(h.handcar(search("installs-optuna", 1, "--search", "bayes")...))
	return []probe{
		h.byJob("`--search bayes --stop-early`, to its end", once, search("bayes", trials, "--search", "bayes", "--stop-early")...),
		h.byJob("`sweep extend` by as many", once, "sweep", "extend", "bayes", "--trials", fmt.Sprint(trials)),
		h.byJob("`--repeat` twice, with `--keep-best`", once, search("repeated", trials/2, "--repeat", "seed=0,1", "--keep-best", "1")...),
		h.bySDK(once, "project", "optimizer.optimize", fmt.Sprint(trials)),
	}
}

func withEvents(h home, scalars int) []probe {
	h.write("project/scalars.py", logScalars)
	run(h.handcar("run", "--with", "tensorboardX", "--", "true"))
	page, archive := h.byPage(), h.path(fmt.Sprint("events", scalars, ".tar"))
	return []probe{
		h.byJob("The job", once, "run", "--name", "job", "--with", "tensorboardX", "scalars.py", fmt.Sprint(scalars), "runs"),
		h.byCommand("`metrics -o csv`", thrice, "metrics", "job", "-o", "csv"),
		page("smoothed chart, by time", thrice, "GET chart?job=default/job&metric=loss&smooth=0.9&x=time"),
		page("mean of a group", thrice, "GET chart?job=default/job,default/job&metric=loss"),
		page("images", thrice, "GET jobs/default/job/images"),
		h.byCommand("`export --outputs`", once, "export", "job", "--outputs", "--to", archive),
		h.newHome().byCommand("`import`", once, "import", archive),
	}
}

func withWaiters(h home, waiters int) []probe {
	run(h.handcar("run", "-d", "--name", "awaited", "--suspend", "--", "true"))
	return []probe{{"A job, until the last `wait` returns", once, func() cost {
		var group errgroup.Group
		for range waiters {
			cmd := h.handcar("wait", "awaited")
			check(cmd.Start())
			group.Go(cmd.Wait)
		}
		time.Sleep(time.Second) // for them to begin waiting
		start := time.Now()
		run(h.handcar("resume", "awaited"))
		check(group.Wait())
		return cost{took: time.Since(start)}
	}}}
}
