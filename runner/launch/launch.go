// Package launch decides which processes a job's steps consist of: program, arguments, variables
// and working directory. It starts none of them.
//
// Unless the Site has a Master, all of a job's nodes run on this host. They meet on one loopback port, so that jobs work side by
// side and without a host name that resolves. Nothing that an outer job or launcher left in the
// submitter's shell reaches them, and nothing they declare gives them another job's GPU.
package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"handcar/spec"
)

// Site is where and with what one attempt of a job runs.
type Site struct {
	// Environ is the submitter's environment.
	Environ []string
	// Project is the project's original root, and Code the job's copy. They are equal when it runs in place.
	Project, Code string
	// Dir is the working directory, inside Code.
	Dir string
	// Workspace holds the folders dataset, model and output.
	Workspace string
	// Scratch is an existing private folder for files that the job's processes need but that are not outputs.
	Scratch string
	// Metrics is the file that HANDCAR_METRICS names.
	Metrics string
	// Attempt counts from 1.
	Attempt int
	// Path goes in front of PATH.
	Path []string
	// SitePackages is that folder of the job's own virtualenv.
	SitePackages string
	// Env holds K=V pairs that are set last.
	Env []string
	// Port comes from ReservePort, for a job that NeedsPort.
	Port int
	// GPUs holds each node's CUDA_VISIBLE_DEVICES entries. It is nil when the host has no GPUs.
	GPUs     [][]string
	HostCPUs int
	// Threads is each node's share of the cores, or 0 for a job that has the whole host.
	Threads int
	// Master is the first node's address, if each node has a host of its own. Node is then this host's.
	Master string
	Node   int
}

// Process is one process to start. Args begins with the program as the job names it.
type Process struct {
	// Node says whose log it writes to. Rank counts across all nodes.
	Node, Rank int
	Path       string
	Args, Env  []string
	Dir        string
}

// NodeCount is the number of node-N steps that a job has.
func NodeCount(job spec.Job) int {
	if job.Runtime.Policy == spec.PolicyMPI {
		return 1
	}
	return job.Nodes
}

// NeedsPort reports whether Trainer needs Site.Port.
func NeedsPort(job spec.Job) bool {
	return job.Runtime.Policy != spec.PolicyNone || mayCallTorchLauncher(job)
}

// Trainer returns every process of the training step that runs on this host, in node order.
func Trainer(job spec.Job, site Site) ([]Process, error) {
	p := &planner{job: job, site: site, paths: newClusterPaths(job, site.Workspace)}
	command := slices.Clone(job.Command)
	if site.Attempt > 1 {
		command = append(command, job.ResumeArgs...)
	}
	prepare := p.isolateFunction
	if job.Function != "" {
		prepare = p.writeFunction
	}
	command, err := prepare(command)
	if err != nil {
		return nil, err
	}
	members, err := p.members(command)
	if err != nil {
		return nil, err
	}
	first := 0
	if site.Master != "" {
		perNode := len(members) / job.Nodes
		first = site.Node * perNode
		members = members[first : first+perNode]
	}
	devices := slices.Compact(slices.Sorted(slices.Values(slices.Concat(site.GPUs...))))
	p.crowded = len(devices) > 0 && len(members) > len(devices)
	processes := make([]Process, len(members))
	for i, m := range members {
		rank := first + i
		if p.crowded {
			// NCCL refuses two ranks on one device, unless it takes them for different hosts.
			m.defaults["NCCL_HOSTID"] = "handcar-" + strconv.Itoa(rank)
			p.keepOnLoopback(m, "NCCL_SOCKET_IFNAME")
		}
		m.declared = job.Env
		m.fixed["JOB_COMPLETION_INDEX"] = strconv.Itoa(m.node)
		if processes[i], err = p.process(m); err != nil {
			return nil, err
		}
		processes[i].Rank = rank
	}
	return processes, nil
}

// Initializer returns the process of an initializer that has its own command. It sees no GPU.
func Initializer(job spec.Job, init spec.Initializer, site Site) (Process, error) {
	p := &planner{job: job, site: site, paths: newClusterPaths(job, site.Workspace)}
	m := member{command: init.Command}
	if init.URI != "" {
		m.declared = append(m.declared, spec.EnvVar{Name: "STORAGE_URI", Value: spec.Literal(init.URI)})
	}
	if len(init.Ignore) > 0 {
		m.declared = append(m.declared, spec.EnvVar{Name: "IGNORE_PATTERNS", Value: spec.Literal(commaList(init.Ignore))})
	}
	m.declared = append(m.declared, init.Env...)
	return p.process(m)
}

type planner struct {
	job   spec.Job
	site  Site
	paths *clusterPaths
	// importsFromDir is set when the script runs from outside the working directory.
	importsFromDir bool
	// crowded is set when the job's processes outnumber its GPUs.
	crowded bool
	// rocm is nil until the job's PyTorch has been asked whether it is built for AMD's devices.
	rocm *bool
}

// member is a process as its framework sees it, before expansion and path look-up.
type member struct {
	node     int
	command  []string
	gpus     []string
	declared []spec.EnvVar
	// defaults give way to the shell's and the job's variables; fixed ones give way to neither.
	defaults, fixed variables
}

func (p *planner) members(command []string) ([]member, error) {
	switch p.job.Runtime.Policy {
	case spec.PolicyTorch:
		return p.torch(command)
	case spec.PolicyJAX:
		return p.jax(command), nil
	case spec.PolicyXGBoost:
		return p.xgboost(command), nil
	case spec.PolicyMPI:
		return p.mpi(command)
	}
	if mayCallTorchLauncher(p.job) {
		return p.torchLaunchers(command, max(1, p.job.Procs)), nil
	}
	return p.grid(command, max(1, p.job.Procs)), nil
}

// grid returns perNode members for each node, each seeing all of its node's GPUs.
func (p *planner) grid(command []string, perNode int) []member {
	var members []member
	for node := range p.job.Nodes {
		for range perNode {
			members = append(members, member{
				node: node, command: command, gpus: p.gpus(node),
				defaults: p.threadDefaults(perNode), fixed: variables{},
			})
		}
	}
	return members
}

// cpus is a node's CPU request in whole cores, within what the host has.
func (p *planner) cpus() int {
	return max(1, min(int((p.job.Resources.MilliCPU+999)/1000), p.site.HostCPUs))
}

func (p *planner) gpus(node int) []string {
	if node >= len(p.site.GPUs) {
		return nil
	}
	return p.site.GPUs[node]
}

func (p *planner) process(m member) (Process, error) {
	if len(m.command) == 0 {
		return Process{}, errors.New("there is no command to run")
	}
	declared, args, err := p.expand(m)
	if err != nil {
		return Process{}, err
	}
	env := p.environment(m, declared)
	p.useCopyOfCode(args)
	path, err := findProgram(args[0], env["PATH"], p.site.Dir)
	if err != nil {
		return Process{}, err
	}
	return Process{Node: m.node, Path: path, Args: args, Env: spec.Environ(env), Dir: p.site.Dir}, nil
}

// expand resolves cluster paths and then $(VAR), so that neither secrets nor this host's own paths
// are taken for cluster paths. As in a pod, the command also sees the framework's variables.
func (p *planner) expand(m member) (declared variables, args []string, err error) {
	own, command := slices.Clone(m.declared), slices.Clone(m.command)
	for i, v := range own {
		if v.Secret {
			continue
		}
		if own[i].Value, err = p.paths.rewrite(v.Value); err != nil {
			return nil, nil, fmt.Errorf("variable %s: %w", v.Name, err)
		}
	}
	for i, word := range command {
		if command[i], err = p.paths.rewrite(word); err != nil {
			return nil, nil, err
		}
	}
	handcar := p.handcarVariables()
	fixed := maps.Clone(handcar)
	maps.Copy(fixed, m.fixed)
	expanded, args := spec.Expand(slices.Concat(handcar.literals(), own, fixed.literals()), command)
	declared = variables{}
	for _, v := range expanded {
		declared[v.Name] = v.Value
	}
	return declared, args, nil
}
