package gpu

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// smiTimeout allows for a driver that has to wake eight devices first.
const smiTimeout = 30 * time.Second

// Exit codes of nvidia-smi that do not mean a broken driver.
const (
	exitUnsupported    = 3
	exitNoDevices      = 6
	exitCorruptInfoROM = 14
)

func findSMI() (path string, ok bool) {
	// WSL has the program outside the PATH of services and ssh sessions.
	for _, name := range []string{"nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// errUnsupported is the answer of a device that keeps no such figures, as a Jetson's.
var errUnsupported = errors.New("nvidia-smi does not support this query here")

// runSMI returns what nvidia-smi prints. That is nothing where there is no such program, or no device.
func runSMI(ctx context.Context, args ...string) (string, error) {
	smi, ok := findSMI()
	if !ok {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, smi, args...)
	var output []byte
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = cmd.CombinedOutput()
		done <- err
	}()
	// A process stuck in the driver survives even SIGKILL, so its end is not waited for.
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return "", fmt.Errorf("the NVIDIA driver did not answer nvidia-smi: %w", ctx.Err())
	}
	switch code := cmd.ProcessState.ExitCode(); {
	case code == exitNoDevices && strings.Contains(string(output), "No devices were found"):
		return "", nil
	case code == exitUnsupported:
		return "", errUnsupported
	case err != nil && code != exitCorruptInfoROM:
		return "", fmt.Errorf("the NVIDIA driver is not working: nvidia-smi: %w: %s", err, strings.Join(strings.Fields(string(output)), " "))
	}
	return string(output), nil
}

// query returns one row of the fields for each device or process. nvidia-smi quotes nothing, so
// only the last field may hold commas.
func query(ctx context.Context, subject string, fields ...string) (rows [][]string, err error) {
	output, err := runSMI(ctx, "--query-"+subject+"="+strings.Join(fields, ","), "--format=csv,noheader,nounits")
	for line := range strings.Lines(output) {
		// Warnings come between the rows.
		if row := strings.SplitN(strings.TrimSpace(line), ", ", len(fields)); len(row) == len(fields) {
			rows = append(rows, row)
		}
	}
	return rows, err
}

// mebibytes converts a memory figure to bytes. One such as [N/A] gives 0.
func mebibytes(field string) int64 {
	n, _ := strconv.ParseInt(field, 10, 64)
	return n << 20
}
