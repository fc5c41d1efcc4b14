package gpu

import (
	"context"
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

// query returns one row of the fields for each device or process. nvidia-smi quotes nothing, so
// only the last field may hold commas.
func query(ctx context.Context, subject string, fields ...string) ([][]string, error) {
	smi, ok := findSMI()
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, smi, "--query-"+subject+"="+strings.Join(fields, ","), "--format=csv,noheader,nounits")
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
		return nil, fmt.Errorf("the NVIDIA driver did not answer nvidia-smi: %w", ctx.Err())
	}
	if code := cmd.ProcessState.ExitCode(); code == exitNoDevices && strings.Contains(string(output), "No devices were found") {
		return nil, nil
	} else if err != nil && code != exitCorruptInfoROM {
		return nil, fmt.Errorf("the NVIDIA driver is not working: nvidia-smi: %w: %s", err, strings.Join(strings.Fields(string(output)), " "))
	}

	var rows [][]string
	for line := range strings.Lines(string(output)) {
		// Warnings come between the rows.
		if row := strings.SplitN(strings.TrimSpace(line), ", ", len(fields)); len(row) == len(fields) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// mebibytes converts a memory figure to bytes. One such as [N/A] gives 0.
func mebibytes(field string) int64 {
	n, _ := strconv.ParseInt(field, 10, 64)
	return n << 20
}
