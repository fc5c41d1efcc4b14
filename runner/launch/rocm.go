package launch

import (
	"context"
	"os/exec"
	"time"

	"handcar/runner/gpu"
	"handcar/spec"
)

// hasAMD is a variable so that tests can stand in for the driver.
var hasAMD = gpu.HasAMD

// isROCmBuild exits with 0 if PyTorch was built for AMD's devices. It does not import torch, which takes seconds.
const isROCmBuild = `import importlib.util, os, runpy, sys
folder = os.path.dirname(importlib.util.find_spec("torch").origin)
sys.exit(not runpy.run_path(os.path.join(folder, "version.py")).get("hip"))`

// onCPU reports whether a member has no GPU. Handcar does not assign AMD's, so every job has those, if
// its PyTorch can use them.
func (p *planner) onCPU(m member) bool {
	return len(m.gpus) == 0 && (!hasAMD() || !p.torchUsesROCm())
}

func (p *planner) torchUsesROCm() bool {
	if p.rocm == nil {
		env := p.environment(member{}, nil)
		python, err := findProgram("python", env["PATH"], p.site.Dir)
		if err == nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			probe := exec.CommandContext(ctx, python, "-c", isROCmBuild)
			probe.Env, probe.Dir = spec.Environ(env), p.site.Scratch
			err = probe.Run()
		}
		p.rocm = new(err == nil)
	}
	return *p.rocm
}
