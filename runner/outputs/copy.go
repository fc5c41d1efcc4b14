package outputs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"handcar/spec"
	"handcar/store/files"
)

// Opener gives an output's bytes, wherever the job ran.
type Opener func(File) (io.ReadCloser, error)

// The copies at once do not go by the processors, since each waits for a disk or for another machine. A small
// file waits for little but its round trip.
const copiesAtOnce, smallAtOnce, smallCopy = 16, 128, 64 << 10

// errProtected is why a file that its owner has write-protected is not replaced. Root respects that too.
var errProtected = errors.New("write-protected")

// CopyTo copies the output to dest. A file that was there is replaced only by a whole copy.
func (open Opener) CopyTo(f File, dest string) error {
	return open.copyAll([]File{f}, func(File) string { return dest })
}

// CopyInto copies outputs into a folder, each under its path.
func (open Opener) CopyInto(found []File, dir string) error {
	return open.copyAll(found, func(f File) string { return filepath.Join(dir, f.Path) })
}

// copyAll goes on past the files that it must not copy, and names them at the end.
func (open Opener) copyAll(found []File, destOf func(File) string) error {
	isProtected := make([]bool, len(found))
	group, failed := errgroup.WithContext(context.Background())
	room := semaphore.NewWeighted(smallAtOnce)
	for i, file := range found {
		weight := int64(1)
		if file.Size > smallCopy {
			weight = smallAtOnce / copiesAtOnce
		}
		if file.Doubt != "" || room.Acquire(failed, weight) != nil {
			continue
		}
		group.Go(func() error {
			defer room.Release(weight)
			err := open.copy(file, destOf(file))
			if isProtected[i] = errors.Is(err, errProtected); isProtected[i] {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	var protected []string
	var doubts []error
	for i, file := range found {
		if isProtected[i] {
			protected = append(protected, destOf(file))
		} else if file.Doubt != "" && len(doubts) < spec.MostNamed {
			doubts = append(doubts, fmt.Errorf("not copied: %w", file.CheckOwn()))
		}
	}
	if len(protected) > 0 {
		err = errors.Join(err, fmt.Errorf("write-protected, so not replaced: %s; copy to another folder, or allow it with chmod u+w", spec.Some(protected)))
	}
	return errors.Join(err, errors.Join(doubts...))
}

func (open Opener) copy(f File, dest string) error {
	from, err := open(f)
	if err != nil {
		return err
	}
	defer from.Close()
	stream, err := openStream(dest)
	if err != nil {
		return err
	}
	if stream != nil {
		_, err = io.Copy(stream, from)
		return errors.Join(err, stream.Close())
	}
	if there, err := os.Stat(dest); err == nil && there.Mode().Perm()&0o200 == 0 {
		return errProtected
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o777); err != nil {
		return err
	}
	to, err := files.Replace(dest, f.Mode.Perm()|0o600)
	if err != nil {
		return err
	}
	defer to.Discard()
	if _, err := io.Copy(to.File, from); err != nil {
		return err
	}
	if err := to.Commit(); err != nil {
		return err
	}
	return os.Chtimes(dest, f.Modified.Time(), f.Modified.Time())
}

// openStream opens a destination that is written to and not replaced, such as a pipe. It returns nil for any other.
func openStream(dest string) (*os.File, error) {
	// Opened anew, a file that the shell has redirected to would have a position of its own.
	name := strings.NewReplacer("/dev/stdout", "1", "/dev/stderr", "2", "/dev/fd/", "", "/proc/self/fd/", "").Replace(dest)
	if descriptor, err := strconv.Atoi(name); err == nil && name != dest {
		own, err := unix.Dup(descriptor)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dest, err)
		}
		return os.NewFile(uintptr(own), dest), nil
	}
	if there, err := os.Stat(dest); err == nil && !there.Mode().IsRegular() {
		return os.OpenFile(dest, os.O_WRONLY|os.O_APPEND, 0)
	}
	return nil, nil
}
