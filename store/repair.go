package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"handcar/spec"
	"handcar/store/files"
)

// Repairs is what Repair found and did.
type Repairs struct {
	// Damage says what was wrong with the database. It is empty if the database was sound.
	Damage string
	// SetAside is where the damaged file is now.
	SetAside string
	// Restored are the jobs whose records came back from their folders.
	Restored []spec.ID
}

// Repair brings back the records that the database lacks, or has an older state of, from the backups in the jobs' folders. A
// damaged or lost database is replaced by a new one, and its file is kept under another name.
func Repair(home Home) (repairs Repairs, err error) {
	if err := home.create(); err != nil {
		return repairs, err
	}
	lock := flock.New(home.Lock("repair"))
	if err := lock.Lock(); err != nil {
		return repairs, err
	}
	defer lock.Close()
	if repairs.Damage, err = diagnose(home); err != nil {
		return repairs, err
	}
	if repairs.Damage != "" {
		err = repairs.rebuild(home)
		return repairs, err
	}
	s, err := Open(home)
	if err != nil {
		return repairs, err
	}
	defer s.Close()
	err = s.Update(Synced, repairs.restoreJobs)
	return repairs, err
}

// diagnose says what is wrong with the database. Its error is for other causes, such as a newer format.
func diagnose(home Home) (damage string, err error) {
	var problems []string
	s, err := Open(home)
	if err == nil {
		// The check does not say in which way a read has failed.
		if problems, err = s.Check(); sqliteCouldNotRead(err) {
			problems, err = []string{"part of it or of its write-ahead log cannot be read"}, nil
		}
		err = errors.Join(err, s.Close())
	}
	if err != nil && !IsDamage(err) || err == nil && len(problems) == 0 {
		return "", err
	}
	info, statErr := os.Stat(home.Database())
	switch {
	case statErr != nil:
		return "was missing", nil
	case info.Size() == 0:
		return "was empty", nil
	case info.Size() < declaredSize(home.Database()):
		return fmt.Sprintf("was cut short, to %d bytes", info.Size()), nil
	case len(problems) > 0:
		return "was damaged (" + strings.Join(strings.Fields(strings.TrimPrefix(problems[0], "*** in database main ***")), " ") + ")", nil
	}
	return "was damaged (" + strings.TrimPrefix(err.Error(), "open "+home.Database()+": ") + ")", nil
}

// declaredSize is the size that a database's header gives it, or 0 without a header.
func declaredSize(path string) int64 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	var header struct {
		Magic    [16]byte
		PageSize uint16
		_        [10]byte
		Pages    uint32
	}
	if binary.Read(file, binary.BigEndian, &header) != nil || string(header.Magic[:]) != "SQLite format 3\x00" {
		return 0
	}
	return int64(header.PageSize) * int64(header.Pages)
}

// databaseSuffixes name the files that make up a database.
var databaseSuffixes = []string{"-wal", "-shm", ""}

// rebuild makes the new database beside the old one, so a kill leaves either the damage or a whole repair.
func (r *Repairs) rebuild(home Home) error {
	lock := flock.New(home.Lock("database"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	path := home.Database() + ".new"
	if err := removeDatabase(path); err != nil {
		return err
	}
	err := salvage(home, path)
	if err = errors.Join(err, removeDatabase(path)); err != nil {
		return err
	}
	fresh := newStore(home, path)
	if err = fresh.upgrade(); err == nil {
		_, err = fresh.commit(Synced, r.restoreAll)
	}
	if err = errors.Join(err, fresh.Close()); err != nil {
		return err
	}
	if !missing(path + "-wal") {
		return fmt.Errorf("the new database could not be written out; free some room on the disk that holds %s", home)
	}

	aside := home.Database() + ".damaged-" + time.Now().Format("20060102-150405.000")
	if !missing(home.Database()) {
		r.SetAside = aside
	}
	for _, suffix := range databaseSuffixes {
		if err := files.UnlessMissing(os.Rename(home.Database()+suffix, aside+suffix)); err != nil {
			return err
		}
	}
	return os.Rename(path, home.Database())
}

func removeDatabase(path string) (err error) {
	for _, suffix := range databaseSuffixes {
		err = errors.Join(err, os.RemoveAll(path+suffix))
	}
	return err
}

// salvage backs up what can still be read of the jobs that have no backup. It works on a copy at
// scratch, since SQLite opens a truncated file only once that has its old size.
func salvage(home Home, scratch string) error {
	folders, err := home.JobFolders()
	folders = slices.DeleteFunc(folders, func(id spec.ID) bool { return !missing(home.Job(id).backup()) })
	size := declaredSize(home.Database())
	if err != nil || len(folders) == 0 || size == 0 {
		return err
	}
	damaged, err := os.Open(home.Database())
	if err != nil {
		return err
	}
	defer damaged.Close()
	if err := replaceFile(scratch, func(to io.Writer) error { _, err := io.Copy(to, damaged); return err }); err != nil {
		return err
	}
	_ = os.Truncate(scratch, size) // the header may be garbled too
	s := newStore(home, scratch)
	defer s.Close()
	// What cannot be read is reported later, as folders without a record.
	d, err := newDumper(s.Reader)
	if err != nil {
		return nil
	}
	for _, id := range folders {
		_ = d.backUpJob(id)
	}
	if missing(home.settingsBackup()) {
		_ = replaceFile(home.settingsBackup(), d.settings)
	}
	return nil
}

func (r *Repairs) restoreAll(tx *Tx) error {
	folders, err := tx.Home.JobFolders()
	if err != nil {
		return err
	}
	// A queued job with no backup looks like what a killed submit leaves. An empty backup keeps gc off it.
	for _, id := range folders {
		if path := tx.Home.Job(id).backup(); missing(path) {
			if err := files.UnlessMissing(os.WriteFile(path, nil, 0o600)); err != nil {
				return err
			}
		}
	}
	if err := newRestorer(tx).restoreFile(tx.Home.settingsBackup()); isFatal(err) {
		return err
	}
	return r.restoreJobs(tx)
}

// restoreJobs brings each record and its backup up to whichever is newer. It passes over a backup
// that is missing, garbled or another job's.
func (r *Repairs) restoreJobs(tx *Tx) error {
	folders, err := tx.Home.JobFolders()
	if err != nil {
		return err
	}
	var newer []backupHeader
	for _, id := range folders {
		recorded, err := tx.revisionOf(id)
		if err != nil {
			return err
		}
		backup, err := readBackupHeader(tx.Home.Job(id).backup())
		if err != nil || backup.Job != id {
			backup = backupHeader{}
		}
		switch order := backup.compare(recorded); {
		case order > 0 && tx.Home.Job(id).HoldsAJob():
			newer = append(newer, backup)
		case order < 0:
			tx.changed.addJob(id)
		}
	}
	slices.SortFunc(newer, func(a, b backupHeader) int { return cmp.Compare(a.Serial, b.Serial) })
	restorer := newRestorer(tx)
	for _, backup := range newer {
		if err := restorer.restoreFile(tx.Home.Job(backup.Job).backup()); err == nil {
			r.Restored = append(r.Restored, backup.Job)
			tx.changed.addJob(backup.Job) // it may have a new serial
		} else if isFatal(err) {
			return fmt.Errorf("restore job %s: %w", backup.Job, err)
		}
	}
	return nil
}

// isFatal tells an error that a later repair may not meet from a fault of the backup itself.
func isFatal(err error) bool { return errors.Is(err, errUnknownFormat) || sqliteCouldNotWrite(err) }
