package runner

import (
	"fmt"

	"handcar/store"
)

// DescribeGPUs words a job's devices, such as "GPU 0 (NVIDIA H100), GPU 1 (NVIDIA H100)".
func DescribeGPUs(devices []store.GPU) (text string) {
	for i, device := range devices {
		if i > 0 {
			text += ", "
		}
		text += fmt.Sprintf("GPU %d", device.Index)
		if device.Name != "" {
			text += " (" + device.Name + ")"
		}
	}
	return text
}
