package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"handcar/runner/prepare"
	"handcar/store/files"
)

const (
	// pieceSize bounds what one call carries, and so what a lost connection can waste.
	pieceSize = 4 << 20
	// senders is how many such calls are under way at once.
	senders = 4
)

// piece is part of a file, or all of a small one.
type piece struct {
	File   files.Content
	Offset int64
	Data   []byte
}

// missingFile is one that the host lacks, and how much of it an earlier transfer has left there.
type missingFile struct {
	files.Content
	Received int64
}

// send copies files from this machine's store to the host's.
func (h *Host) send(ctx context.Context, from *files.Store, missing []missingFile) error {
	var total int64
	for _, file := range missing {
		total += file.Size - file.Received
	}
	if total > 2*pieceSize {
		h.remark("sending %s in %s to %s", humanize.Bytes(uint64(total)), english.Plural(len(missing), "file", ""), h.Destination)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(senders)
	for len(missing) > 0 {
		count, size := 1, missing[0].Size
		for ; count < len(missing) && size+missing[count].Size <= pieceSize; count++ {
			size += missing[count].Size
		}
		batch := missing[:count]
		missing = missing[count:]
		group.Go(func() error { return h.sendInOrder(ctx, from, batch) })
	}
	return group.Wait()
}

// sendInOrder sends small files together, or one large file piece by piece.
func (h *Host) sendInOrder(ctx context.Context, from *files.Store, batch []missingFile) error {
	for len(batch) > 0 {
		pieces, err := readPieces(from, batch)
		if err != nil {
			return err
		}
		if err := h.call(ctx, "Put", []any{pieces}); err != nil {
			return err
		}
		for i, sent := range pieces {
			batch[i].Received += int64(len(sent.Data))
		}
		batch = slices.DeleteFunc(batch, func(file missingFile) bool { return file.Received == file.Size })
	}
	return nil
}

// readPieces returns the next piece of each file.
func readPieces(from *files.Store, missing []missingFile) (pieces []piece, err error) {
	for _, file := range missing {
		stored, err := os.Open(from.Path(file.SHA256))
		if err != nil {
			return nil, err
		}
		next := piece{file.Content, file.Received, make([]byte, min(pieceSize, file.Size-file.Received))}
		_, err = stored.ReadAt(next.Data, next.Offset)
		if err = errors.Join(err, stored.Close()); err != nil {
			return nil, err
		}
		pieces = append(pieces, next)
	}
	return pieces, nil
}

// partial is where a file lies until all of it has come. gc removes one that nobody has added to for a day.
func (s *server) partial(file files.Content) string {
	return filepath.Join(s.home.Home.Temp(), "incoming-"+filepath.Base(file.SHA256))
}

// Put takes pieces of files. A file enters the store once it is whole and its hash is right.
func (s *server) Put(_ context.Context, pieces []piece) error {
	return files.InParallel(len(pieces), func(i int) error {
		if err := s.put(pieces[i]); err != nil {
			_ = os.Remove(s.partial(pieces[i].File)) // there may be none
			return fmt.Errorf("store a file on the host: %w", err)
		}
		return nil
	})
}

var errDamaged = errors.New("it arrived damaged; run `handcar doctor` on both machines")

func (s *server) put(p piece) error {
	if int64(len(p.Data)) == p.File.Size {
		stored, err := s.home.Files.Add(bytes.NewReader(p.Data))
		if err == nil && stored != p.File {
			return errDamaged
		}
		return err
	}
	// A submit that was cut off may still be sending the same file. Both write the same bytes to the same places.
	path := s.partial(p.File)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil || s.home.Files.Has(p.File) {
		return errors.Join(err, files.UnlessMissing(os.Remove(path)))
	}
	if _, err := file.WriteAt(p.Data, p.Offset); err != nil || p.Offset+int64(len(p.Data)) < p.File.Size {
		return err
	}
	if whole, err := files.Hash(path); err != nil || whole != p.File {
		return errors.Join(err, errDamaged)
	}
	return s.home.Files.Adopt(path, p.File)
}

// missing returns what the host lacks of these files. Of a list that it lacks, it cannot yet tell the members.
// Once it has them all, it puts them on disk.
func (s *server) missing(needs prepare.Needs) (missing []missingFile, err error) {
	var needed files.Tree
	for _, file := range slices.Concat(needs.Files, needs.Trees) {
		needed = append(needed, files.File{Content: file})
	}
	members := make([]files.Tree, len(needs.Trees))
	if err := files.InParallel(len(members), func(i int) (err error) {
		if members[i], err = s.home.Files.Tree(needs.Trees[i]); errors.Is(err, files.ErrMissing) {
			return nil
		}
		return err
	}); err != nil {
		return nil, err
	}
	needed = slices.Concat(append(members, needed)...)
	if err := s.home.Files.Flush(needed); !errors.Is(err, files.ErrMissing) {
		return nil, err
	}
	seen := map[files.Content]bool{}
	for _, file := range needed {
		if file.Symlink != "" || seen[file.Content] || s.home.Files.Has(file.Content) {
			continue
		}
		var received int64
		if info, err := os.Stat(s.partial(file.Content)); err == nil {
			received = max(0, min(info.Size(), file.Size-1)) // the last piece is what completes a file
		}
		missing, seen[file.Content] = append(missing, missingFile{file.Content, received}), true
	}
	if len(missing) == 0 {
		return s.missing(needs) // another submit has just brought them
	}
	return missing, s.checkRoom(missing)
}

func (s *server) checkRoom(missing []missingFile) error {
	const spare = 16 << 20
	var needed int64
	for _, file := range missing {
		needed += file.Size - file.Received
	}
	if free := s.home.Home.Free(); len(missing) > 0 && needed+spare > free {
		return fmt.Errorf("the job's files need %s on the host, and the disk that holds %s there has %s free; run `handcar gc` there, or leave some out with --exclude",
			humanize.Bytes(uint64(needed)), s.home.Home, humanize.Bytes(uint64(free)))
	}
	return nil
}
