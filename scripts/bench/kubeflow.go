package main

import (
	_ "embed"
	"fmt"
	"time"
)

const localBackend = "LocalProcessBackend"

//go:embed kubeflow_job.py
var kubeflowJob string

// underKubeflow runs a script of the project. The clock starts once the SDK has been imported.
func (b *bench) underKubeflow(script string, packages ...string) (submitted, ended time.Time) {
	args := append([]string{b.write("kubeflow_job.py", kubeflowJob), script}, packages...)
	var from, to int64
	must(fmt.Sscan(string(output(b.command(b.peer("python"), args...))), &from, &to))
	return time.Unix(0, from), time.Unix(0, to)
}

func (b *bench) kubeflowUntilStamp(script string, packages ...string) time.Duration {
	submitted, _ := b.underKubeflow(script, packages...)
	return b.stamped().Sub(submitted)
}
