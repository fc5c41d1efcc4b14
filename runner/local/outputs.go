package local

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"handcar/runner"
	"handcar/runner/outputs"
	"handcar/runner/provenance"
	"handcar/store"
)

// Outputs implements runner.Results.
func (r *Runner) Outputs(_ context.Context, job store.Job) ([]outputs.File, error) {
	return outputs.Of(r.Store.Home, job)
}

// OpenOutput implements runner.Results. It follows a link, such as latest.pt, only to another of the job's own files.
func (r *Runner) OpenOutput(_ context.Context, job store.Job, output outputs.File) (io.ReadSeekCloser, error) {
	if err := output.CheckOwn(); err != nil {
		return nil, err
	}
	if output.AnyTarget {
		return os.Open(output.Location)
	}
	pinned, err := provenance.Of(job)
	if err != nil {
		return nil, err
	}
	target, err := filepath.EvalSymlinks(output.Location)
	if err != nil {
		return nil, err
	}
	dir := r.Store.Home.Job(job.ID)
	for _, root := range []string{dir.Output(), outputs.CodeDir(dir, pinned.Code), string(dir)} {
		if root, err := filepath.EvalSymlinks(root); err == nil && !strings.HasPrefix(target, dir.Private("")+"/") {
			if inside, found := strings.CutPrefix(target, root+"/"); found {
				return os.OpenInRoot(root, inside)
			}
		}
	}
	return nil, fmt.Errorf("%s %w", output.Path, runner.ErrLinksOutside)
}
