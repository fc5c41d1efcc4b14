package main

import (
	_ "embed"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed sdk_job.py
var sdkJob string

func sdkRow(b *bench) []comparison {
	// The program lies in the project, since a script's folder is what its jobs get a copy of.
	program := b.write("project/sdk_job.py", sdkJob)
	packages, h := b.writeWarmProject(), b.newHome()
	took := b.takeTurns(15, warmedUp(
		func() time.Duration {
			cmd := b.command(b.peer("python"), append([]string{program, "train.py"}, packages...)...)
			cmd.Env = append(cmd.Env, "HANDCAR_HOME="+string(h.dir), "PYTHONPATH="+must(filepath.Abs("python")),
				"PATH="+filepath.Dir(b.binary)+":"+b.peer("")+":"+os.Getenv("PATH"))
			submitted := must(strconv.ParseInt(strings.TrimSpace(string(output(cmd))), 10, 64))
			return b.stamped().Sub(time.Unix(0, submitted))
		},
		func() time.Duration { return b.kubeflowUntilStamp("train.py", packages...) },
	)...)
	return []comparison{{"Warm `train()` with packages, to the function", took[0], localBackend, took[1], target{faster: 40}}}
}
