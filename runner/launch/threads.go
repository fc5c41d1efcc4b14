package launch

import (
	"slices"
	"strconv"

	"handcar/spec"
)

// threadVariables size the thread pools of OpenMP, Apple's Accelerate, Rayon (tokenizers), TensorFlow and XLA.
// MKL, OpenBLAS and NumExpr follow the first. Their own variables would outrank a script that sets it.
var threadVariables = [...]string{"OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "RAYON_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "PJRT_NPROC"}

// SetsThreads reports whether the job, or its submitter's shell, gives a thread count of its own.
func SetsThreads(job spec.Job, environ []string) bool {
	shell := spec.ParseEnviron(environ)
	return slices.ContainsFunc([]string{"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}, func(name string) bool {
		return shell[name] != "" || slices.ContainsFunc(job.Env, func(v spec.EnvVar) bool { return v.Name == name })
	})
}

// threadDefaults keeps processes that share the host from each starting a thread for every core.
func (p *planner) threadDefaults(perNode int) variables {
	defaults := variables{}
	if p.site.Threads > 0 {
		for _, name := range threadVariables {
			defaults[name] = strconv.Itoa(max(1, p.site.Threads/perNode))
		}
	}
	switch {
	case perNode > 1:
		defaults["OMP_NUM_THREADS"] = "1"
	case p.job.Nodes > 1 && p.site.Threads == 0:
		defaults["OMP_NUM_THREADS"] = strconv.Itoa(max(1, min(p.cpus(), p.site.HostCPUs/p.job.Nodes)))
	}
	return defaults
}
