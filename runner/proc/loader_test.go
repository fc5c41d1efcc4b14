package proc

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUnnamedDataLoadersAreToldFromTheRanksThatStartThem(t *testing.T) {
	const spawned = "python -c spawn_main() --multiprocessing-fork"
	processes := []struct {
		parent  int
		command string
		loads   bool
	}{
		1: {0, "sh run.sh", false},
		2: {1, "python train.py", false},
		3: {2, "python train.py", true},
		4: {2, spawned, false},
		5: {4, spawned, true},
		6: {5, "/site/torch/bin/torch_shm_manager", true},
		7: {2, "python evaluate.py", false},
	}
	var family []Info
	for pid := 1; pid < len(processes); pid++ {
		family = append(family, Info{PID: pid, Parent: processes[pid].parent, Root: 1})
	}
	arguments := func(pid int) []string { return strings.Fields(processes[pid].command) }
	for _, member := range family {
		assert.Equal(t, processes[member.PID].loads, isLeafWorker(member, family, arguments), member.PID)
	}
}

func TestOpenDescriptorsAreListedWhileAPipeIsPolled(t *testing.T) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	defer writer.Close()
	open, err := Descriptors()
	require.NoError(t, err)
	assert.Subset(t, open, []int{int(reader.Fd()), int(writer.Fd())})
}
