package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/runner/slurm/slurmtest"
	"handcar/runner/ssh/sshtest"
)

// farawayRow is growthRow for a workstation 30 ms away, and for a Slurm cluster. It prints a table of its own.
func farawayRow(b *bench) []comparison {
	const factor = 10
	cluster := slurmtest.Start(asTest{b})
	fmt.Print("\n| With | Work | A tenth | Time | Against a tenth |\n|---|---|---|---|---|\n")
	for _, scene := range []scene{
		{"Over SSH, %s project files, outputs and jobs, and 100 times as many log lines", b.size(500, 20), overSSH},
		{"%s jobs in Slurm", b.size(5, 1), func(h home, jobs int) []probe { return inSlurm(h, cluster, jobs) }},
	} {
		small, large := scene.set(b.newHome(), scene.usual), scene.set(b.newHome(), factor*scene.usual)
		with := fmt.Sprintf(scene.what, humanize.Comma(int64(factor*scene.usual)))
		for i, p := range large {
			took := b.takeTurns(p.turns, func() time.Duration { return small[i].do().took }, func() time.Duration { return p.do().took })
			fmt.Printf("| %s | %s | %s | %s | %s |\n", with, p.work, figure{value: took[0].value, unit: seconds}, figure{value: took[1].value, unit: seconds},
				growth(took[1].value, took[0].value, factor))
			with = ""
		}
	}
	return nil
}

// with returns the home as a shell with more variables sees it.
func (h home) with(entries ...string) home {
	shell := *h.bench
	shell.env = slices.Concat(h.env, entries)
	return home{&shell, h.dir}
}

// startWorkstation returns the laptop with an ssh that reaches a new home, over a link with a round trip of 30 ms.
func (h home) startWorkstation() (laptop, workstation home) {
	workstation = h.newHome()
	dir := strings.TrimPrefix(string(workstation.dir), h.root) + "-login"
	server := must(sshtest.Start(h.path(dir+"/ssh"), append(workstation.handcar().Env, "HOME="+h.mkdir(dir))))
	h.onClose(server.Close)
	server.Delay.Store(int64(15 * time.Millisecond))
	return h.with("PATH=" + server.Bin + ":" + h.peer("") + ":/usr/bin:/bin"), workstation
}

func overSSH(h home, size int) []probe {
	const on = "--on=" + sshtest.Name
	laptop, workstation := h.startWorkstation()
	run(laptop.handcar("list", on)) // it copies Handcar there
	run(workstation.handcar("run", "--name", "done", "--", "true"))
	workstation.multiply("done", size)
	var names []string
	for i := range size / 10 {
		names = append(names, fmt.Sprint("done-", i+1))
	}
	return flushed(
		laptop.byJob("First job", once, "run", on, "--name", "job", "--project", h.writeFiles(fmt.Sprint("code", size), size), "--",
			"sh", "-c", fmt.Sprint(`cp -r part* "$HANDCAR_OUTPUT" && seq `, 100*size)),
		laptop.byJob("`list -o json`", thrice, "list", on, "-o", "json"),
		laptop.byJob("`wait`, for a tenth of the jobs by name", once, append([]string{"wait", on}, names...)...),
		laptop.byJob("`logs`", thrice, "logs", on, "job"),
		laptop.byJob("`cp`", once, "cp", on, "job", h.path(fmt.Sprint("copied", size))),
		laptop.byJob("`pull`", once, "pull", on, "job"),
	)
}

func inSlurm(h home, cluster *slurmtest.Cluster, jobs int) []probe {
	const on = "--on=slurm://"
	login, account := h.with("SLURM_CONF="+cluster.Conf), fmt.Sprint("of", jobs)
	held := func() []string {
		return strings.Fields(cluster.Run("squeue", "--noheader", "--format=%i", "--account="+account))
	}
	return []probe{
		{"`sweep`, until Slurm has every trial", once, func() cost {
			start := time.Now()
			run(login.handcar("sweep", on, "-d", "--param", fmt.Sprint("x=1..", jobs), "--parallel", fmt.Sprint(jobs), "--minimize", "loss",
				"--slurm", "hold", "--slurm", "account="+account, "--", "echo", "loss={x}"))
			h.await("Slurm has every trial", 20*time.Millisecond, func() bool { return len(held()) == jobs })
			return cost{took: time.Since(start)}
		}},
		login.byJob("`list`", thrice, "list", on),
		{"`wait --all`, from their release", once, func() cost {
			cluster.Run("scontrol", "release", strings.Join(held(), ","))
			return cost{took: timed(login.handcar("wait", on, "--all"))}
		}},
	}
}

// asTest lets a row start what was written for tests.
type asTest struct{ *bench }

func (t asTest) Cleanup(cleanup func())          { t.onClose(cleanup) }
func (asTest) Errorf(format string, args ...any) { expect(false, format, args...) }
func (asTest) FailNow()                          { expect(false, "a check failed") }
