package attempt

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"handcar/runner/jobdir"
	"handcar/runner/layout"
	"handcar/store"
	"handcar/store/files"
)

// While interpreters import ahead, a stand-in takes the place of the job's working copy and virtualenv.
// It comes and goes by rename under the database's write lock, and carries its mark inside it. So nothing
// that a job has written can be taken for one.
const standInMark = layout.Root + "/.handcar-stand-in"

// A stand-in holds at most this much of the code. An import that looks for more finds the job different.
const standInFiles, standInBytes = 1000, 16 << 20

// ErrJobMoved means that the job is no longer one that could be stood by for.
var ErrJobMoved = errors.New("the job no longer waits")

// stageStandIn copies the code, shallowest files first, into a folder that is laid out as the job's is.
func stageStandIn(a *Attempt) (staged string, err error) {
	if staged, err = os.MkdirTemp(a.store.Home.Temp(), "stand-in-"); err != nil {
		return "", err
	}
	tree, err := a.store.Files.Tree(a.config.Code.Tree)
	if err != nil {
		return staged, err
	}
	tree = slices.DeleteFunc(tree, func(file files.File) bool { return file.Symlink != "" || !filepath.IsLocal(file.Path) })
	depth := func(file files.File) int {
		if filepath.Base(file.Path) == filepath.Base(a.config.Job.Script) {
			return -1
		}
		return strings.Count(strings.TrimPrefix(file.Path, a.config.Code.Rel+"/"), "/")
	}
	slices.SortStableFunc(tree, func(a, b files.File) int { return cmp.Compare(depth(a), depth(b)) })
	count := 0
	for size := int64(0); count < min(len(tree), standInFiles) && size < standInBytes; count++ {
		size += tree[count].Size
	}
	code := filepath.Join(staged, a.config.Code.CopyDir())
	if err := os.MkdirAll(filepath.Join(code, a.config.Code.Rel), 0o755); err != nil {
		return staged, err
	}
	if err := a.store.Files.Copy(tree[:count], code); err != nil {
		return staged, err
	}
	return staged, os.WriteFile(filepath.Join(staged, standInMark), []byte(a.family.AttemptID), 0o600)
}

// putUpStandIn needs a job that has never been admitted, or for one that is not yet submitted, a free name.
func putUpStandIn(tx *store.Tx, expected store.Job, staged string) error {
	dir := tx.Home.Job(expected.ID)
	switch job, err := tx.Job(expected.ID); {
	case errors.Is(err, store.ErrNotFound) && expected.Serial == 0:
		if err := os.Mkdir(string(dir), 0o700); err != nil {
			return err
		}
		if err := os.Mkdir(dir.Private(""), 0o700); err != nil {
			return err
		}
		dir.MarkDisposable()
	case err != nil || job.Serial != expected.Serial || job.Status != store.Queued || job.Attempt > 0:
		return ErrJobMoved
	}
	if err := clearStandIn(tx, dir); err != nil {
		return err
	}
	return os.Rename(filepath.Join(staged, layout.Root), filepath.Join(string(dir), layout.Root))
}

// clearStandIn removes a stand-in that is in the way, whoever put it up.
func clearStandIn(tx *store.Tx, dir store.JobDir) error {
	if _, err := os.Lstat(filepath.Join(string(dir), standInMark)); err != nil {
		return nil
	}
	if err := files.RemoveTree(dir.Venv()); err != nil {
		return err
	}
	trash := jobdir.NewTrash(tx.Home)
	if err := os.Rename(filepath.Join(string(dir), layout.Root), trash); err != nil {
		return err
	}
	return files.RemoveTree(trash)
}

func takeDownStandIn(s *store.Store, expected store.Job, attemptID string) error {
	dir := s.Home.Job(expected.ID)
	isOwn := func() bool {
		mark, _ := os.ReadFile(filepath.Join(string(dir), standInMark)) // without a mark there is no stand-in
		return string(mark) == attemptID
	}
	if !isOwn() {
		return nil
	}
	return s.Update(store.Unsynced, func(tx *store.Tx) error {
		if !isOwn() {
			return nil
		}
		if err := clearStandIn(tx, dir); err != nil {
			return err
		}
		if _, err := tx.Job(expected.ID); errors.Is(err, store.ErrNotFound) {
			return files.RemoveTree(string(dir))
		}
		return nil
	})
}
