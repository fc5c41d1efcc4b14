package launch

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/spec"
	"handcar/store/files"
)

type variables map[string]string

func (vars variables) literals() []spec.EnvVar {
	var list []spec.EnvVar
	for name, value := range vars {
		list = append(list, spec.EnvVar{Name: name, Value: spec.Literal(value)})
	}
	return list
}

// prepend puts folders in front of a search path such as PATH.
func (vars variables) prepend(name string, folders ...string) {
	if all := slices.Concat(folders, filepath.SplitList(vars[name])); len(all) > 0 {
		vars[name] = strings.Join(all, ":")
	}
}

func commaList(items []string) string { return strings.Join(items, ",") }

// environment layers a process's variables, weakest first.
func (p *planner) environment(m member, declared variables) variables {
	env := variables{}
	maps.Copy(env, m.defaults)
	if share := p.job.Resources.MilliGPU; share > 0 && share < 1000 || p.crowded {
		// JAX would otherwise take three quarters of a shared device's memory at once.
		env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
	}
	maps.Copy(env, p.inherited())
	maps.Copy(env, declared)
	if path, ok := declared["PYTHONPATH"]; ok {
		env["PYTHONPATH"] = p.movePythonPath(path, true)
	}
	if p.site.GPUs != nil {
		env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
		// A job may hide its GPUs from itself, but not choose others.
		if own, ok := declared["CUDA_VISIBLE_DEVICES"]; !ok || (own != "" && own != "-1") {
			env["CUDA_VISIBLE_DEVICES"] = commaList(m.gpus)
		}
	}
	env["PWD"] = p.site.Dir
	env.prepend("PATH", p.site.Path...)
	maps.Copy(env, spec.ParseEnviron(p.site.Env))
	if p.importsFromDir {
		env.prepend("PYTHONPATH", p.site.Dir)
	}
	return env
}

func (p *planner) handcarVariables() variables {
	return variables{
		"HANDCAR_JOB":     p.job.Name,
		"HANDCAR_ATTEMPT": strconv.Itoa(p.site.Attempt),
		"HANDCAR_DATASET": filepath.Join(p.site.Workspace, "dataset"),
		"HANDCAR_MODEL":   filepath.Join(p.site.Workspace, "model"),
		"HANDCAR_OUTPUT":  filepath.Join(p.site.Workspace, "output"),
		"HANDCAR_METRICS": p.site.Metrics,
	}
}

// inherited is what a job takes from the submitter's shell.
func (p *planner) inherited() variables {
	env := spec.ParseEnviron(p.site.Environ)
	maps.DeleteFunc(env, func(name, _ string) bool { return describesSubmitter(name) })
	if env["PYTHONPATH"] = p.movePythonPath(env["PYTHONPATH"], false); env["PYTHONPATH"] == "" {
		delete(env, "PYTHONPATH")
	}
	return env
}

// describesSubmitter reports whether a variable gives the submitter's own interpreter, or its place
// in an outer job. Frameworks would take that for the place of this job's process.
func describesSubmitter(name string) bool {
	switch name {
	case "HANDCAR_HOME":
		return false
	case "PYTHONHOME", "VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "PYTHON_EXEC", "OLDPWD",
		"RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "ROLE_RANK", "ROLE_NAME",
		"WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE",
		"MASTER_ADDR", "MASTER_PORT", "JOB_COMPLETION_INDEX", "STORAGE_URI", "IGNORE_PATTERNS",
		"JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_LOCAL_DEVICE_IDS",
		"MPI_LOCALNRANKS", "MPI_LOCALRANKID", "PBS_ENVIRONMENT", "PBS_NODEFILE", "PE_HOSTFILE", "LSB_JOBID",
		"SLURM_JOBID", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE",
		"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_NNODES", "SLURM_NODELIST", "SLURM_JOB_NODELIST":
		return true
	}
	return slices.ContainsFunc([]string{
		"HANDCAR_", "KUBEFLOW_TRAINER_SERVER_", "KUBEFLOW_TRAINER_OPT_", "PET_", "TORCHELASTIC_",
		"JAX_COORDINATOR_", "DMLC_TRACKER_", "DMLC_TASK_", "DMLC_NUM_", "SLURM_STEP_", "JSM_NAMESPACE_",
		"OMPI_COMM_WORLD_", "OMPI_MCA_orte_", "OMPI_MCA_ess", "MV2_COMM_WORLD_", "PMI_",
		"PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_", "PRTE_LAUNCHED",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// movePythonPath points the entries inside the project at the job's copy.
func (p *planner) movePythonPath(path string, keepOthers bool) string {
	var entries []string
	for _, entry := range filepath.SplitList(path) {
		moved, inside := p.site.locate(entry)
		switch {
		case inside:
			entries = append(entries, moved)
		case keepOthers:
			entries = append(entries, p.site.besideCopy(moved)...)
		}
	}
	return strings.Join(entries, ":")
}

// besideCopy says where the job finds a folder outside the project: at the same place relative to its copy,
// if it was frozen too. Of a folder above the project, the job has only the project.
func (s Site) besideCopy(folder string) []string {
	rel, _ := filepath.Rel(s.Project, folder) // both are absolute
	frozen := filepath.Join(s.Code, rel)
	if _, err := os.Stat(frozen); err != nil || !strings.HasSuffix(s.Code, s.Project) || frozen == folder {
		return []string{folder}
	}
	if _, above := files.Within(folder, s.Project); above {
		return []string{frozen, folder}
	}
	return []string{frozen}
}
