package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"handcar/runner/standby"
	"handcar/store"
)

const allReduce = `import torch
import torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(1))
` + stamp + `dist.destroy_process_group()
`

const optimizerStep = `import torch
weight = torch.ones(1, requires_grad=True)
weight.sum().backward()
torch.optim.AdamW([weight]).step()
` + stamp

func (b *bench) frameworks(name ...string) string {
	return filepath.Join(b.tools, "real-frameworks", filepath.Join(name...))
}

// awaitImports stands for the time that a user spends on an edit, or that the job ahead trains for.
func (h home) awaitImports() {
	h.await("an interpreter has imported ahead", 20*time.Millisecond, func() bool {
		declined := standby.LastDeclined(h.dir)
		expect(declined.Why == "", "%s starts cold: %s", declined.Script, declined.Why)
		return slices.ContainsFunc(standby.List(h.dir), func(e standby.Entry) bool { return e.Ready })
	})
}

// afterEdits times runs of a script that is edited before each: Handcar's first, and then the peers'.
// No peer runs while an interpreter imports.
func (b *bench) afterEdits(script string, flags []string, peers ...func() *exec.Cmd) []figure {
	h := b.newHome()
	defer h.discard()
	edited := func(command func() *exec.Cmd, then func()) trial {
		return func() time.Duration {
			defer then()
			b.write("project/train.py", fmt.Sprintf("%sedit = %d\n", script, time.Now().UnixNano()))
			return b.untilStamp(command())
		}
	}
	trials := []trial{edited(func() *exec.Cmd {
		return h.handcar(slices.Concat([]string{"run", "--base-env", b.frameworks()}, flags, []string{"train.py"})...)
	}, h.awaitImports)}
	for _, peer := range peers {
		trials = append(trials, edited(peer, func() {}))
	}
	return b.takeTurns(7, warmedUp(trials...)...)
}

func importsRow(b *bench) []comparison {
	// uv sees the base's packages through a virtualenv of its own, which also holds Transformers.
	run(b.command(b.peer("uv"), "venv", "--python", b.frameworks("bin", "python"), "--system-site-packages", b.path("peer")))
	run(b.command(b.peer("uv"), "pip", "install", "--python", b.path("peer"), "--compile-bytecode", "transformers"))
	python := func() *exec.Cmd { return b.command(b.path("peer/bin/python"), "train.py") }
	uvRun := func() *exec.Cmd {
		return b.command(b.peer("uv"), "run", "--no-project", "--python", b.path("peer"), "train.py")
	}
	torch := b.afterEdits("import torch\n"+stamp, nil, python, uvRun)
	transformers := b.afterEdits("import torch\nfrom transformers import Trainer\n"+stamp, []string{"--with", "transformers"}, python)
	lightning := b.afterEdits("import lightning\n"+stamp, nil, python)
	step := b.afterEdits(optimizerStep, nil, python)
	stepWithDynamo := b.afterEdits("import torch._dynamo\n"+optimizerStep, nil, python)
	return []comparison{
		{"An edited script, past `import torch`", torch[0], "python", torch[1], target{faster: 10}},
		{"An edited script, past `import torch`", torch[0], "uv run", torch[2], target{faster: 10}},
		{"The same with Transformers", transformers[0], "python", transformers[1], target{faster: 30}},
		{"The same with Lightning", lightning[0], "python", lightning[1], target{faster: 30}},
		{"An edited script, to its first optimizer step", step[0], "python", step[1], target{faster: 2}},
		{"The same, if it begins with `import torch._dynamo`", stepWithDynamo[0], "python", stepWithDynamo[1], target{faster: 10}},
	}
}

func torchRow(b *bench) []comparison {
	b.setenv("GLOO_SOCKET_IFNAME=lo")
	took := b.afterEdits(allReduce, []string{"--runtime", "torch-distributed"}, func() *exec.Cmd {
		return b.command(b.frameworks("bin", "torchrun"), "--master-addr", "127.0.0.1", "--master-port", freePort(), "train.py")
	})
	return []comparison{{"An edited one-rank torch job, to its first all-reduce", took[0], "torchrun", took[1], target{faster: 20}}}
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// firstRunRow shows what importing ahead costs a run that cannot gain by it.
func firstRunRow(b *bench) []comparison {
	b.write("project/train.py", "import torch\n"+stamp)
	with := func(setting string) trial {
		h := b.newHome()
		return func() time.Duration {
			run(h.handcar("config", "set", "import-ahead", setting))
			defer func() { run(h.handcar("config", "set", "import-ahead", "off")) }()
			return b.untilStamp(h.handcar("run", "--base-env", b.frameworks(), "train.py"))
		}
	}
	took := b.takeTurns(7, warmedUp(with("auto"), with("off"))...)
	return []comparison{{"A first run, past `import torch`", took[0], "import-ahead off", took[1], target{within: level}}}
}

// gapRow times the gap between two queued jobs. The second has packages and a model that are in no cache.
func gapRow(b *bench) []comparison {
	b.serveModel(b.size(100e6, 5e6))
	b.write("project/train.py", "import numpy, sklearn\n"+stamp)
	b.write("project/fetch_and_train.py", "import numpy, sklearn, huggingface_hub\nhuggingface_hub.snapshot_download('org/model')\n"+stamp)
	// The first job ends when it is told to.
	first := `until [ -e "$STAMP.go" ]; do sleep 0.001; done; rm "$STAMP.go"`
	gap := func(awaitEnd func()) time.Duration {
		ended := time.Now()
		check(os.WriteFile(b.path("stamp.go"), nil, 0o600))
		awaitEnd()
		return b.stamped().Sub(ended)
	}
	p := b.startPueue()
	run(p.client("parallel", "1"))
	took := b.takeTurns(3,
		func() time.Duration {
			removeTree(b.path("cache"))
			h := b.newHome()
			defer h.discard()
			run(h.handcar("run", "-d", "--cpus", "2", "--", "sh", "-c", first))
			run(h.handcar("run", "-d", "--name", "next", "--with", "numpy", "--with", "scikit-learn", "--model", "hf://org/model", "train.py"))
			h.awaitImports()
			expect(h.get("next").Status == store.Queued, "the second job has not waited")
			return gap(func() { run(h.handcar("wait", "next")) })
		},
		func() time.Duration {
			removeTree(b.path("cache"))
			run(p.client("clean"))
			run(p.client("add", first))
			run(p.client("add", "uv run --no-project --with numpy --with scikit-learn --with huggingface_hub fetch_and_train.py"))
			time.Sleep(time.Second) // pueue looks for tasks to start only now and then
			return gap(func() { p.drain() })
		},
	)
	return []comparison{{"From one queued job's end to the next one's first statement, with a new environment and model", took[0], "pueue with uv run", took[1], target{faster: 10}}}
}
