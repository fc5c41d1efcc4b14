package launch

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// Where Kubeflow's MPI images keep things, and the folder in the workspace that stands in for both.
const (
	clusterHostfile = "/etc/mpi/hostfile"
	clusterMPIHome  = "/home/mpiuser"
	mpiFolder       = ".mpi"
)

// mpi returns the launcher. Open MPI sees one host with every node's slots, so it needs no ssh, and
// a rank's local rank picks its own device from all of the job's GPUs.
func (p *planner) mpi(command []string) ([]member, error) {
	slots := p.job.Procs
	if slots == 0 {
		slots = max(1, len(p.gpus(0)))
	}
	hostfile, err := p.writeHostfile(p.job.Nodes * slots)
	if err != nil {
		return nil, fmt.Errorf("write the MPI hostfile: %w", err)
	}
	if kind, _ := pythonTarget(command); kind != notPython {
		command = slices.Concat([]string{"mpirun", "--hostfile", hostfile}, command)
	}
	m := member{command: command, defaults: p.threadDefaults(slots), fixed: variables{
		"OMPI_MCA_orte_default_hostfile":    hostfile,
		"PRTE_MCA_prte_default_hostfile":    hostfile,
		"OMPI_MCA_orte_keep_fqdn_hostnames": "true",
		"OMPI_MCA_orte_set_default_slots":   strconv.Itoa(slots),
	}}
	// Open MPI 4 reads the OMPI_MCA names and Open MPI 5 the PRTE_MCA ones.
	maps.Copy(m.defaults, variables{
		"OMPI_ALLOW_RUN_AS_ROOT":         "1",
		"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
		"OMPI_MCA_btl_tcp_if_include":    loopbackInterface,
		// mpirun insists that a remote shell exists, even when it calls none.
		"OMPI_MCA_plm_rsh_agent": "false",
		"PRTE_MCA_plm_ssh_agent": "false",
		// Otherwise every job pins its ranks to the same first cores.
		"OMPI_MCA_hwloc_base_binding_policy":    "none",
		"PRTE_MCA_hwloc_default_binding_policy": "none",
		"OMPI_MCA_rmaps_base_oversubscribe":     "1",
		"PRTE_MCA_rmaps_default_mapping_policy": "slot:oversubscribe",
	})
	p.addMaster(m)
	for _, gpu := range slices.Concat(p.site.GPUs...) {
		if !slices.Contains(m.gpus, gpu) {
			m.gpus = append(m.gpus, gpu)
		}
	}
	return []member{m}, nil
}

// writeHostfile uses the workspace, since the path may go into a shell script.
func (p *planner) writeHostfile(slots int) (string, error) {
	root, err := p.paths.root()
	if err != nil {
		return "", err
	}
	hostfile := filepath.Join(root, mpiFolder, "hostfile")
	if err := os.MkdirAll(filepath.Dir(hostfile), 0o700); err != nil {
		return "", err
	}
	return hostfile, os.WriteFile(hostfile, fmt.Appendf(nil, "localhost slots=%d\n", slots), 0o600)
}
