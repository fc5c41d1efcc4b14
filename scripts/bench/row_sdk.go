package main

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

//go:embed sdk_job.py
var sdkJob string

// withSDK is a Python that imports this checkout's SDK.
func (h home) withSDK(args ...string) *exec.Cmd {
	cmd := h.command(h.peer("python"), args...)
	cmd.Env = append(cmd.Env, "HANDCAR_HOME="+string(h.dir), "PYTHONPATH="+must(filepath.Abs("python")),
		"PATH="+filepath.Dir(h.binary)+":"+h.peer("")+":"+os.Getenv("PATH"))
	return cmd
}

func sdkRow(b *bench) []comparison {
	// The program lies in the project, since a script's folder is what its jobs get a copy of.
	program := b.write("project/sdk_job.py", sdkJob)
	packages, h := b.writeWarmProject(), b.newHome()
	took := b.takeTurns(15, warmedUp(
		func() time.Duration {
			submitted := wholeNumber(output(h.withSDK(append([]string{program, "train.py"}, packages...)...)))
			return b.stamped().Sub(time.Unix(0, submitted))
		},
		func() time.Duration { return b.kubeflowUntilStamp("train.py", packages...) },
	)...)
	return []comparison{{"Warm `train()` with packages, to the function", took[0], localBackend, took[1], target{faster: 40}}}
}
