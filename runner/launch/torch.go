package launch

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"handcar/spec"
)

func (p *planner) torch(command []string) ([]member, error) {
	procs := p.job.Procs
	if procs == 0 {
		procs = len(p.gpus(0))
	}
	if procs == 0 {
		procs = p.cpus()
	}
	if p.startsRanksDirectly(command) {
		return p.torchRanks(command, procs)
	}
	return p.torchLaunchers(command, procs), nil
}

func (p *planner) startsRanksDirectly(command []string) bool {
	// Lightning starts the ranks that its script asks for, unless it finds that they exist already.
	if kind, i := pythonTarget(command); kind == pythonFile && p.job.Nodes == 1 && p.job.Procs <= 1 {
		return !p.importsLightning(command[i])
	}
	return IsWorker(command, p.job.Procs)
}

// IsWorker reports whether a command is one worker, as opposed to something that starts workers.
func IsWorker(command []string, procs int) bool {
	switch kind, i := pythonTarget(command); kind {
	case pythonFile:
		return true
	case pythonModule:
		return !namesTorchLauncher(command[i])
	case pythonText:
		return procs > 1 && !namesTorchLauncher(command[i])
	}
	return false
}

var lightningImport = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^\x{feff}?[ \t]*(import|from)[ \t]+(lightning|pytorch_lightning|lightning_fabric)\b`)
})

func (p *planner) importsLightning(script string) bool {
	path, _ := p.site.locate(script)
	source, err := os.ReadFile(path)
	return err == nil && strings.Contains(string(source), "lightning") && lightningImport().Match(source)
}

func namesTorchLauncher(text string) bool {
	return slices.ContainsFunc([]string{
		"torchrun", "torch.distributed.run", "torch.distributed.launch",
		"accelerate launch", "accelerate.commands", "deepspeed.launcher", "tune run",
	}, func(name string) bool { return strings.Contains(text, name) })
}

// mayCallTorchLauncher reports whether a job needs a port of its own although its runtime has no
// policy. Any shell script or makefile might hold a call to torchrun.
func mayCallTorchLauncher(job spec.Job) bool {
	if kind, _ := pythonTarget(job.Command); kind == pythonFile || len(job.Command) == 0 {
		return false
	}
	i := scriptIndex(job.Command)
	return namesTorchLauncher(strings.Join(job.Command, " ")) || job.Command[0] == "make" ||
		strings.HasSuffix(job.Command[max(0, i)], ".sh")
}

// torchRanks stands in for torchrun, which saves each node an `import torch`.
func (p *planner) torchRanks(command []string, procs int) ([]member, error) {
	members := p.grid(command, procs)
	world := strconv.Itoa(len(members))
	for rank, m := range members {
		p.addRendezvous(m, procs)
		m.defaults["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1"
		maps.Copy(m.fixed, variables{
			"RANK":             strconv.Itoa(rank),
			"LOCAL_RANK":       strconv.Itoa(rank % procs),
			"GROUP_RANK":       strconv.Itoa(m.node),
			"ROLE_RANK":        strconv.Itoa(rank),
			"ROLE_NAME":        "default",
			"WORLD_SIZE":       world,
			"LOCAL_WORLD_SIZE": strconv.Itoa(procs),
			"GROUP_WORLD_SIZE": strconv.Itoa(p.job.Nodes),
			"ROLE_WORLD_SIZE":  world,

			"TORCHELASTIC_RUN_ID":        p.job.Name,
			"TORCHELASTIC_RESTART_COUNT": "0",
			"TORCHELASTIC_MAX_RESTARTS":  "0",
			"TORCHELASTIC_ERROR_FILE":    filepath.Join(p.site.Scratch, fmt.Sprintf("error-%d-%d.json", p.site.Attempt, rank)),
			// There is no agent, so rank 0 hosts the store.
			"TORCHELASTIC_USE_AGENT_STORE": "False",
		})
	}
	if len(members) == 1 {
		return members, nil
	}
	for _, m := range members {
		m.fixed[storePortVariable] = strconv.Itoa(p.site.Port)
	}
	return members, installRendezvous(p.site.SitePackages)
}

// torchLaunchers returns one member a node, which starts that node's workers.
func (p *planner) torchLaunchers(command []string, procs int) []member {
	members := p.grid(command, 1)
	for i, m := range members {
		p.addRendezvous(m, procs)
		if procs > 1 {
			delete(m.defaults, "OMP_NUM_THREADS") // torchrun's own default applies.
		}
		// torchrun prefers an endpoint to a master port. This one therefore also reaches an
		// `accelerate launch` or a fixed --master-port inside a shell script.
		m.defaults["PET_RDZV_ENDPOINT"] = p.endpoint()
		m.defaults["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = strconv.Itoa(int(math.Ceil(p.job.Grace.Seconds())))
		switch {
		case isSubcommand(command, "accelerate", "launch"):
			members[i].command = p.accelerateLaunch(m, procs)
		case isSubcommand(command, "tune", "run"):
			members[i].command = p.tuneRun(command, procs)
		}
	}
	return members
}

func (p *planner) addRendezvous(m member, procs int) {
	p.addMaster(m)
	maps.Copy(m.fixed, variables{
		"PET_NNODES":         strconv.Itoa(p.job.Nodes),
		"PET_NPROC_PER_NODE": strconv.Itoa(procs),
		"PET_NODE_RANK":      strconv.Itoa(m.node),
		"PET_MASTER_ADDR":    p.master(),
		"PET_MASTER_PORT":    strconv.Itoa(p.site.Port),
		"NODE_RANK":          strconv.Itoa(m.node),
	})
	// Without it, torchrun --standalone advertises the host's name.
	if m.node == 0 || p.master() == loopback {
		m.defaults["PET_LOCAL_ADDR"] = p.master()
	}
	if p.job.Nodes*procs > 1 && p.onCPU(m) {
		// Without it, each rank on a CPU takes itself for the only one.
		m.defaults["ACCELERATE_USE_CPU"] = "true"
	}
}

// addMaster tells torch.distributed where to meet.
func (p *planner) addMaster(m member) {
	m.fixed["MASTER_ADDR"] = p.master()
	m.fixed["MASTER_PORT"] = strconv.Itoa(p.site.Port)
	p.keepOnLoopback(m, "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
}

func isSubcommand(command []string, program, subcommand string) bool {
	return len(command) > 2 && filepath.Base(command[0]) == program && command[1] == subcommand
}

// LacksAccelerateShape reports whether a command is an `accelerate launch` that was not told of other nodes.
func LacksAccelerateShape(command []string) bool {
	return isSubcommand(command, "accelerate", "launch") && !hasFlag(command, "machine_rank")
}

// accelerateLaunch passes the job's shape as flags, since Accelerate reads none of it from
// variables. They go first: the command's own flags win over them, and they over a config file.
func (p *planner) accelerateLaunch(m member, procs int) []string {
	rest := m.command[2:]
	end := slices.IndexFunc(rest, func(word string) bool {
		return word == "-m" || word == "--module" || strings.HasSuffix(word, ".py")
	})
	own, script := slices.Clone(rest[:max(0, end)]), rest[max(0, end):]

	flags := []string{"--main_process_ip", p.master(), "--main_process_port", strconv.Itoa(p.site.Port)}
	if len(m.gpus) > 0 {
		// A config file's list would replace CUDA_VISIBLE_DEVICES.
		flags = append(flags, "--gpu_ids", "all")
	}
	if p.job.Nodes > 1 || (procs > 1 && !hasFlag(own, "num_processes")) {
		flags = append(flags, "--num_processes", strconv.Itoa(p.job.Nodes*procs),
			"--num_machines", strconv.Itoa(p.job.Nodes), "--machine_rank", strconv.Itoa(m.node))
		// Only in its multi-GPU mode does Accelerate start several processes, on CPUs too. It
		// chooses that mode unasked when it sees several GPUs.
		askedForCPU := slices.Contains(own, "--cpu")
		if askedForCPU {
			own = slices.DeleteFunc(own, func(word string) bool { return word == "--cpu" })
			m.fixed["ACCELERATE_USE_CPU"] = "true"
		}
		if askedForCPU || (len(m.gpus) < 2 && !hasFlag(own, "use_deepspeed", "use_fsdp", "use_megatron_lm", "tpu", "config_file")) {
			flags = append(flags, "--multi_gpu")
		}
	}
	if hasFlag(own, "multi_gpu") && p.onCPU(m) {
		m.defaults["ACCELERATE_USE_CPU"] = "true"
	}
	return slices.Concat(m.command[:2], flags, own, script)
}

// tuneRun adds the endpoint. torchtune goes through torchrun only when a flag precedes the recipe.
func (p *planner) tuneRun(command []string, procs int) []string {
	recipe := func(suffix string) bool {
		return slices.ContainsFunc(command[2:], func(word string) bool {
			return strings.HasSuffix(word, suffix) && !strings.ContainsAny(word, "/=")
		})
	}
	if recipe("_single_device") || (p.job.Nodes*procs == 1 && !recipe("_distributed")) || hasFlag(command, "rdzv_endpoint") {
		return command
	}
	return slices.Concat(command[:2], []string{"--rdzv_endpoint=" + p.endpoint()}, command[2:])
}

// hasFlag looks for any of the named long flags, spelt with dashes or underscores.
func hasFlag(words []string, names ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		flag, isFlag := strings.CutPrefix(word, "--")
		name, _, _ := strings.Cut(flag, "=")
		return isFlag && slices.Contains(names, strings.ReplaceAll(name, "-", "_"))
	})
}
