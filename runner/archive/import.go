package archive

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"handcar/runner/jobdir"
	"handcar/runner/provenance"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Limits on the members that are read into memory.
const (
	largestRecord = 16 << 20
	largestList   = 256 << 20
	// spareRoom is what an import leaves free on the disk, and roomPerFile what it allows for a file's last block.
	spareRoom   = 16 << 20
	roomPerFile = 4 << 10
)

// importer is a job on its way in. Until all of it has been checked, it lies only in two temporary
// folders: one becomes the job's, and the other is a file store of its own.
type importer struct {
	*store.Store
	archiveRecord
	// id is the name asked for, and then the one given.
	id     spec.ID
	dir    store.JobDir
	staged *files.Store
	// stored has the content of each member that is in staged and has not yet been accounted for.
	stored map[string]files.Content
	pinned provenance.Pins
	images []store.Image
	// inherited names those of them that came with an earlier trial of the same sweep, and may be left over.
	inherited map[string]bool
	// recorded is set once job.json has been read.
	recorded bool
}

// Import records the job of an archive as a finished one, under its own name unless id has one. Of a sweep's
// archive it records the sweep so, and returns the first trial. It runs nothing and trusts nothing; an archive
// that it refuses, with a spec.InputError, leaves no trace.
func Import(r *store.Store, from io.Reader, id spec.ID) (job store.Job, err error) {
	if err := spec.ValidateID(spec.ID{Namespace: id.Namespace, Name: cmp.Or(id.Name, "any")}); err != nil {
		return job, err
	}
	release, err := r.Home.HoldFiles()
	if err != nil {
		return job, err
	}
	defer release()
	all := &importBatch{Store: r, id: id, common: map[string]files.Content{}}
	if all.temp, err = os.MkdirTemp(r.Home.Temp(), "import-"); err != nil {
		return job, err
	}
	defer os.RemoveAll(all.temp)
	if all.staged, err = r.Files.Stage(); err != nil {
		return job, err
	}
	defer all.staged.Discard()
	if err = Read(from, all); err == nil {
		err = all.finish()
	}
	if taken := new(nameTaken); errors.As(err, taken) {
		return job, taken.error
	}
	if errors.As(err, new(*spec.InputError)) {
		return job, fmt.Errorf("the archive is refused, because %w; nothing was imported", err)
	}
	if err != nil {
		return job, err
	}
	return all.commit()
}

// nameTaken is no fault of the archive.
type nameTaken struct{ error }

func (a *importer) checkName(reader store.Reader) error {
	_, err := reader.Job(a.id)
	if err == nil {
		return spec.Invalid("the name %q is taken in namespace %s; choose another with --name or -n, or `handcar delete %[1]s` first", a.id.Name, a.id.Namespace)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// Begin implements Visitor.
func (a *importBatch) Begin(header Header) error {
	if needed, free := header.Bytes+int64(header.Files)*roomPerFile+spareRoom, a.Home.Free(); needed > free {
		return spec.Invalid("it needs %s and the disk that holds %s has %s free (see `handcar gc`)",
			humanize.Bytes(uint64(needed)), a.Home, humanize.Bytes(uint64(free)))
	}
	return nil
}

// Take stages one of the job's members.
func (a *importer) Take(member Member, content io.Reader) (sum string, err error) {
	folder, rest, _ := strings.Cut(member.Name, "/")
	if a.recorded && isStored(member.Name) {
		stored, err := a.staged.Add(content)
		a.stored[member.Name] = stored
		return stored.SHA256, err
	}
	hash := sha256.New()
	content = io.TeeReader(content, hash)
	switch step, isLog := strings.CutSuffix(rest, ".log"); {
	case !a.recorded:
		err = a.takeRecord(member, content)
	case member.Name == metricsMember:
		err = unpack(member, content, a.dir.Private(metricsMember))
	case folder == logsFolder && isLog && a.Job.Step(step) != nil:
		err = unpack(member, content, a.dir.Log(step))
	case folder == outputsFolder && rest != "":
		err = unpack(member, content, filepath.Join(a.dir.Output(), rest))
	default:
		err = spec.Invalid("%q is no part of a job", member.Name)
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (a *importer) takeRecord(member Member, content io.Reader) error {
	if member.Name != jobMember || member.Size > largestRecord {
		return spec.Invalid("its second file is %q with %d bytes, not a %s of up to 16 MiB", member.Name, member.Size, jobMember)
	}
	text, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if err = json.Unmarshal(text, &a.archiveRecord); err == nil {
		err = a.settleRecord()
	}
	if err != nil {
		return spec.Invalid("its %s is not a finished job's record: %v", jobMember, err)
	}
	a.recorded = true
	if err := a.checkName(a.Reader); err != nil {
		return nameTaken{err}
	}
	return nil
}

// unpack cannot be led out of the job's folder: the name is a plain one, and an import makes no link.
func unpack(member Member, content io.Reader, path string) error {
	var file *os.File
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, member.Mode())
	}
	if errno := new(syscall.Errno); errors.As(err, errno) && slices.Contains([]syscall.Errno{syscall.EEXIST, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EILSEQ}, *errno) {
		return spec.Invalid("no file can be named %q here: %v", member.Name, *errno)
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close(), os.Chtimes(path, time.Time{}, member.Modified))
}

// eachRun visits the archive's metrics in runs of bounded length.
func (a *importer) eachRun(visit func(store.History) error) error {
	const longestRun = 4096
	var run store.History
	err := reading(a.dir.Private(metricsMember), func(file io.Reader) error {
		lines := bufio.NewScanner(file)
		for lines.Scan() {
			var point namedPoint
			if err := json.Unmarshal(lines.Bytes(), &point); err != nil {
				return spec.Invalid("a line of its %s is not a point: %v", metricsMember, err)
			}
			if point.Name != run.Name || len(run.Points) == longestRun {
				if err := visit(run); err != nil {
					return err
				}
				run = store.History{Name: point.Name}
			}
			run.Points = append(run.Points, point.Point)
		}
		return lines.Err()
	})
	if errors.Is(err, bufio.ErrTooLong) || errors.Is(err, os.ErrNotExist) {
		return spec.Invalid("its %s is missing or has a line of over 64 KiB", metricsMember)
	}
	if err != nil {
		return err
	}
	return visit(run)
}

// record adds the job to the database, and gives it its folder.
func (a *importer) record(tx *store.Tx) (err error) {
	if a.Job, err = tx.Insert(a.Job, a.Submission); err != nil {
		return err
	}
	arrived := store.Event{Reason: store.EventImported, Message: "imported from an archive made on " + a.Job.Host.Name}
	for _, event := range append(a.Events, arrived) {
		if err := tx.AddEvent(a.Job, event); err != nil {
			return err
		}
	}
	if err := a.eachRun(func(run store.History) error { return tx.AddPoints(a.Job, []store.History{run}) }); err != nil {
		return err
	}
	if err := tx.AddImages(a.Job, a.images); err != nil {
		return err
	}
	if err := os.Remove(a.dir.Private(metricsMember)); err != nil {
		return err
	}
	_, err = jobdir.Adopt(tx.Home, &a.dir, a.id)
	return err
}
