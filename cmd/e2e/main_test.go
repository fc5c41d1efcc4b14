package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

var (
	// binary is the handcar under test, and repository the checkout that it was built from.
	binary, repository string
	// pythonDir holds the real python3. A version manager's shim would look for it under the tests' HOME.
	pythonDir string
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "handcar-e2e-")
	if err == nil {
		err = build(dir)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func build(dir string) (err error) {
	if repository, err = filepath.Abs(filepath.Join("..", "..")); err != nil {
		return err
	}
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable)").Output()
	if err != nil {
		return fmt.Errorf("find python3: %w", err)
	}
	pythonDir, binary = filepath.Dir(strings.TrimSpace(string(python))), filepath.Join(dir, "handcar")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	output, err := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-ldflags=-s -w", "-o", binary, "handcar/cmd/handcar").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build handcar: %w\n%s", err, output)
	}
	return nil
}
