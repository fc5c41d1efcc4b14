package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/runner/logs"
	"handcar/spec"
	"handcar/spec/secret"
	"handcar/store"
)

// toolTimeout is above the time that Slurm's programs themselves wait for a busy controller.
const toolTimeout = 2 * time.Minute

// FindCluster returns the one that this process's shell would submit to.
func FindCluster() (cluster store.SlurmCluster, err error) {
	sbatch, err := exec.LookPath("sbatch")
	if err != nil {
		host, _ := os.Hostname() // it only adds to the message
		return cluster, spec.Invalid("sbatch is not on the PATH of %s; name a login node, as in --on %sLOGIN, and have its shell load Slurm even when it is not interactive", host, Scheme)
	}
	if cluster.Conf = os.Getenv("SLURM_CONF"); cluster.Conf != "" {
		cluster.Conf, err = filepath.Abs(cluster.Conf)
	}
	cluster.Bin = filepath.Dir(sbatch)
	return cluster, err
}

// tool is one of Slurm's programs, ready to start. A compute node may keep them elsewhere than the login node does.
func tool(ctx context.Context, cluster store.SlurmCluster, environ []string, name string, args ...string) *exec.Cmd {
	if beside, err := exec.LookPath(filepath.Join(cluster.Bin, name)); err == nil {
		name = beside
	}
	cmd := exec.CommandContext(ctx, name, args...)
	// Each of these would filter or reshape an answer.
	cmd.Env = without(environ, "SQUEUE_", "SCANCEL_", "SACCT_", "SINFO_", "SLURM_CLUSTERS=", "SLURM_TIME_FORMAT=")
	if cmd.Dir, cmd.WaitDelay = "/", time.Second; cluster.Conf != "" {
		cmd.Env = append(cmd.Env, "SLURM_CONF="+cluster.Conf)
	}
	return cmd
}

func without(environ []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
}

// run runs a tool to its end. Its error is in the tool's own words.
func run(cmd *exec.Cmd) error {
	var said strings.Builder
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil {
		name := filepath.Base(cmd.Path)
		words := strings.NewReplacer(name+": error: ", "", name+": ", "").Replace(strings.Join(logs.PlainLines(said.String()), "; "))
		return fmt.Errorf("%s: %s", name, cmp.Or(words, err.Error()))
	}
	return nil
}

// ask runs a tool with this process's variables, and returns its output.
func ask(cluster store.SlurmCluster, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), toolTimeout)
	defer cancel()
	var answer strings.Builder
	cmd := tool(ctx, cluster, os.Environ(), name, args...)
	cmd.Stdout = &answer
	err := run(cmd)
	return answer.String(), err
}

// Inherited is what a job on a compute node keeps of the submitter's variables. Those that describe an
// allocation of the submitter's own, or the login node's devices, would be false there.
func Inherited(environ []string) []string {
	return slices.DeleteFunc(without(environ, "CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "SLURMD_"), func(entry string) bool {
		return strings.HasPrefix(entry, "SLURM_") && !strings.HasPrefix(entry, "SLURM_CONF") && !strings.HasPrefix(entry, "SLURM_JWT=")
	})
}

// sbatch gets no credentials but Slurm's own, since the controller stores its variables. The nodes read the rest
// from the job's folder.
func sbatch(ctx context.Context, cluster store.SlurmCluster, environ []string, args ...string) *exec.Cmd {
	environ = without(Inherited(environ), "SBATCH_ARRAY_INX=", "SBATCH_CLUSTERS=", "SBATCH_WAIT=")
	environ = slices.DeleteFunc(environ, func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name != "SLURM_JWT" && secret.IsCredential(name, value)
	})
	return tool(ctx, cluster, environ, "sbatch", args...)
}

// check asks whether Slurm would take a job with these options.
func check(ctx context.Context, cluster store.SlurmCluster, options, environ []string) error {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	trial := slices.Concat(options, []string{"--job-name=handcar-check", "--parsable", "--output=/dev/null", "--error=/dev/null", "--wrap=true"})
	if run(sbatch(ctx, cluster, environ, append(trial, "--test-only")...)) == nil {
		return nil
	}
	// That test also fails while the nodes are only down, where a job would wait. A real submit tells the two apart.
	var answer strings.Builder
	cmd := sbatch(ctx, cluster, environ, append(trial, "--begin=now+10minutes")...)
	cmd.Stdout = &answer
	if err := run(cmd); err != nil {
		return errors.Join(ctx.Err(), spec.Invalid("Slurm did not take the job (%s): %v", strings.Join(options, " "), err))
	}
	_, err := ask(cluster, "scancel", submittedID(answer.String()))
	return err
}

// submittedID reads what sbatch --parsable prints, ID or ID;CLUSTER. A site's wrapper may print before it.
func submittedID(answer string) string {
	lines := strings.Split(strings.TrimSpace(answer), "\n")
	id, _, _ := strings.Cut(lines[len(lines)-1], ";")
	if strings.Trim(id, "0123456789") != "" {
		return ""
	}
	return id
}
