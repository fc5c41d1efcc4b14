package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/spec"
)

func TestNodesOnHostsOfTheirOwnMeetAtTheFirst(t *testing.T) {
	site := newSite(t)
	site.Master, site.Node, site.GPUs = "gpu-07", 1, [][]string{{"0", "1"}, {"0", "1"}}
	ranks := plan(t, newJob(spec.PolicyTorch, 2, 2, "python", "train.py"), site)
	assert.Equal(t, []string{"2", "3"}, column(ranks, "RANK"))
	assert.Equal(t, 3, ranks[1].Rank)
	assertEnv(t, ranks[1], variables{"LOCAL_RANK": "1", "WORLD_SIZE": "4", "MASTER_ADDR": "gpu-07", "PET_MASTER_ADDR": "gpu-07", "CUDA_VISIBLE_DEVICES": "0,1"})
	for _, name := range []string{"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "NCCL_HOSTID", "PET_LOCAL_ADDR"} {
		assert.Equal(t, []string{unset, unset}, column(ranks, name), name)
	}

	only := func(policy spec.Policy) Process { return plan(t, newJob(policy, 2, 1, "python", "train.py"), site)[0] }
	assertEnv(t, only(spec.PolicyJAX), variables{"JAX_PROCESS_ID": "1", "JAX_NUM_PROCESSES": "2", "JAX_COORDINATOR_ADDRESS": "gpu-07:23456"})
	assertEnv(t, only(spec.PolicyXGBoost), variables{"DMLC_TASK_ID": "1", "DMLC_TRACKER_URI": "gpu-07"})
}
