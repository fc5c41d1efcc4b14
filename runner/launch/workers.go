package launch

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"handcar/spec"
)

func (p *planner) jax(command []string) []member {
	members := p.workers(command)
	shell := spec.ParseEnviron(p.site.Environ)
	for rank, m := range members {
		maps.Copy(m.fixed, variables{
			"JAX_NUM_PROCESSES":       strconv.Itoa(len(members)),
			"JAX_PROCESS_ID":          strconv.Itoa(rank),
			"JAX_COORDINATOR_ADDRESS": p.endpoint(),
		})
		// Kubeflow lets a job override JAX's variables.
		maps.DeleteFunc(m.fixed, func(name, _ string) bool {
			return slices.ContainsFunc(p.job.Env, func(v spec.EnvVar) bool { return v.Name == name })
		})
		if address, ours := m.fixed["JAX_COORDINATOR_ADDRESS"]; ours && p.master() == loopback {
			m.defaults["JAX_COORDINATOR_BIND_ADDRESS"] = address
		}
		// gRPC would send even loopback traffic to the shell's proxy.
		if cmp.Or(shell["grpc_proxy"], shell["https_proxy"], shell["http_proxy"]) != "" {
			m.defaults["no_grpc_proxy"] = p.master() + "," + cmp.Or(shell["no_proxy"], "localhost")
		}
	}
	return members
}

func (p *planner) xgboost(command []string) []member {
	members := p.workers(command)
	count := len(members)
	if p.job.Procs == 0 {
		// Kubeflow counts a worker for each GPU, and leaves it to a node's command to start them.
		count *= max(1, len(p.gpus(0)))
	}
	for rank, m := range members {
		maps.Copy(m.fixed, variables{
			"DMLC_TRACKER_URI":  p.master(),
			"DMLC_TRACKER_PORT": strconv.Itoa(p.site.Port),
			"DMLC_TASK_ID":      strconv.Itoa(rank),
			"DMLC_NUM_WORKER":   strconv.Itoa(count),
		})
	}
	return members
}

// workers returns members that have no local rank to pick a device by, so a node's GPUs are dealt
// out among them. With fewer GPUs than members, they share.
func (p *planner) workers(command []string) []member {
	procs := max(1, p.job.Procs)
	members := p.grid(command, procs)
	for rank, m := range members {
		if n, local := len(m.gpus), rank%procs; n > 0 {
			first := local * n / procs
			members[rank].gpus = m.gpus[first:max(first+1, (local+1)*n/procs)]
		}
	}
	return members
}
