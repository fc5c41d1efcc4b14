package launch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"handcar/spec"
)

const clusterWorkspace = "/workspace"

// RewriteWorkspace replaces the /workspace paths in text, such as a function's source, as Trainer
// does in commands and variables. What it puts in needs no quoting in a shell or a string literal.
func RewriteWorkspace(job spec.Job, workspace, text string) (string, error) {
	return newClusterPaths(job, workspace).rewrite(text)
}

// Cleanup removes the symlink, if any, that stood for a workspace in commands.
func Cleanup(workspace string) {
	if alias := aliasOf(workspace); ownsPrivateFolder(filepath.Dir(alias)) {
		_ = os.Remove(alias) // Most workspaces never had one.
	}
}

// clusterPaths maps the paths that exist in a pod to their stand-ins in a job's workspace.
type clusterPaths struct {
	job spec.Job
	// root gives the workspace's path in a form that survives a shell.
	root    func() (string, error)
	hostHas func(path string) bool
}

func newClusterPaths(job spec.Job, workspace string) *clusterPaths {
	return &clusterPaths{
		job:  job,
		root: sync.OnceValues(func() (string, error) { return shellSafe(workspace) }),
		hostHas: func(path string) bool {
			_, err := os.Stat(path)
			return err == nil
		},
	}
}

// pathEnd holds the characters that end a path inside a command or a program's source.
const pathEnd = " \t\r\n\"'`\\:,;)]}<>|&"

// clusterPath matches a cluster path where a path can begin: after a separator, then perhaps an
// opening quote with Python's string prefix. In "$HOME"/workspace, the quote is a closing one.
var clusterPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s=:,;(\[{<>|&@]|:-|file://)(?:[bfruBFRU]{0,2}(?:\\*["'])+)?` +
		`(` + clusterWorkspace + `|` + clusterMPIHome + `|` + clusterHostfile + `)`)
})

func (c *clusterPaths) rewrite(text string) (string, error) {
	if c.job.Runtime.Policy != spec.PolicyMPI && !strings.Contains(text, clusterWorkspace) {
		return text, nil
	}
	var out strings.Builder
	done := 0
	for _, match := range clusterPath().FindAllStringSubmatchIndex(text, -1) {
		start, end := match[2], match[3]
		standIn, ok := c.standIn(text[start:end], text[end:])
		if !ok {
			continue
		}
		root, err := c.root()
		if err != nil {
			return "", err
		}
		out.WriteString(text[done:start] + filepath.Join(root, standIn))
		done = end
	}
	return out.String() + text[done:], nil
}

// standIn returns what replaces path, relative to the workspace, given the text that follows it.
func (c *clusterPaths) standIn(path, rest string) (string, bool) {
	continuesWith := func(component string) bool {
		after, ok := strings.CutPrefix(rest, component)
		return ok && (after == "" || strings.IndexByte("/"+pathEnd, after[0]) >= 0)
	}
	isMPI := c.job.Runtime.Policy == spec.PolicyMPI
	switch {
	case !continuesWith(""):
		return "", false
	case path == clusterHostfile:
		return filepath.Join(mpiFolder, "hostfile"), isMPI
	case path == clusterMPIHome:
		return mpiFolder, isMPI && !c.hostHas(path)
	}
	return "", continuesWith("/output") || (c.job.Dataset != nil && continuesWith("/dataset")) ||
		(c.job.Model != nil && continuesWith("/model")) || !c.hostHas(path)
}

// shellSafe returns workspace itself when a shell would leave it alone, and otherwise a symlink to it.
func shellSafe(workspace string) (string, error) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(workspace, plain) == "" {
		return workspace, nil
	}
	alias := aliasOf(workspace)
	folder := filepath.Dir(alias)
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("link to the workspace: %w", err)
	}
	if !ownsPrivateFolder(folder) {
		return "", fmt.Errorf("link to the workspace: %s is not a private folder of this user: remove it, or use a HANDCAR_HOME without spaces or special characters", folder)
	}
	// The name is a hash of the target, so a link that exists is the right one.
	if err := os.Symlink(workspace, alias); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("link to the workspace: %w", err)
	}
	return alias, nil
}

// aliasOf ignores TMPDIR, which may itself need quoting, and may differ in the shell that deletes the job.
func aliasOf(workspace string) string {
	hash := sha256.Sum256([]byte(filepath.Clean(workspace)))
	return fmt.Sprintf("/tmp/handcar-%d/%x", os.Getuid(), hash[:12])
}

func ownsPrivateFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && info.Mode().Perm()&0o077 == 0 &&
		int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
}
