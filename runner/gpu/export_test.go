package gpu

import "testing"

// SetSystemRoot has /dev and /sys looked for in dir until the test ends.
func SetSystemRoot(t *testing.T, dir string) {
	systemRoot = dir
	t.Cleanup(func() { systemRoot = "/" })
}
