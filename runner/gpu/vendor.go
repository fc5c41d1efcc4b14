package gpu

import (
	"os"
	"path/filepath"
	"strings"
)

// systemRoot is where /dev and /sys are found. Tests move it.
var systemRoot = "/"

func exists(path string) bool {
	_, err := os.Stat(filepath.Join(systemRoot, path))
	return err == nil
}

// HasAMD reports whether AMD's compute driver is loaded. An integrated Radeon loads it too.
func HasAMD() bool { return exists("dev/kfd") }

// OnlyAMD reports whether the host has an AMD device and none of NVIDIA's. Any nvidia-smi there is a
// left-over, and CUDA_VISIBLE_DEVICES must be left alone, since AMD's runtime obeys it too.
func OnlyAMD() bool {
	if !HasAMD() || exists("dev/nvidia0") {
		return false
	}
	// A card whose driver is broken still shows on the bus.
	const nvidia, displayController = "0x10de", "0x03"
	devices, _ := filepath.Glob(filepath.Join(systemRoot, "sys/bus/pci/devices/*")) // the pattern is valid
	for _, device := range devices {
		vendor, _ := os.ReadFile(filepath.Join(device, "vendor")) // what cannot be read is no card
		class, _ := os.ReadFile(filepath.Join(device, "class"))
		if strings.HasPrefix(string(vendor), nvidia) && strings.HasPrefix(string(class), displayController) {
			return false
		}
	}
	return true
}
