package store

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
)

// A migration's number is its place in this folder. One that has been released is never edited. A
// database's format is the number of migrations that it has had.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

func migrations() []fs.DirEntry {
	steps, _ := migrationFiles.ReadDir("migrations") // they are part of the program
	return steps
}

func newestFormat() int { return len(migrations()) }

var errUnknownFormat = errors.New("upgrade Handcar")

func unknownFormat(format int) error {
	return fmt.Errorf("it has format %d and this Handcar knows up to %d; %w", format, newestFormat(), errUnknownFormat)
}

func (r Reader) format() (format int, err error) {
	err = r.sql.QueryRow("PRAGMA user_version").Scan(&format)
	if err == nil && format > newestFormat() {
		err = unknownFormat(format)
	}
	return format, err
}

// Outdated reports whether a newer Handcar has upgraded the database since this one opened it.
func (r Reader) Outdated() bool {
	_, err := r.format()
	return errors.Is(err, errUnknownFormat)
}

// upgrade brings a new or an older database to the newest format.
func (s *Store) upgrade() error {
	format, err := s.format()
	if err != nil || format == newestFormat() {
		return err
	}
	if err := s.useWAL(); err != nil {
		return err
	}
	return s.Update(Synced, func(tx *Tx) error {
		// Another process may have got here first.
		format, err := tx.format()
		if err != nil {
			return err
		}
		return tx.migrate(format, newestFormat())
	})
}

func (tx *Tx) migrate(from, to int) error {
	for _, step := range migrations()[from:to] {
		script, err := migrationFiles.ReadFile("migrations/" + step.Name())
		if err == nil {
			_, err = tx.exec(string(script))
		}
		if err != nil {
			return fmt.Errorf("migration %s: %w", step.Name(), err)
		}
	}
	_, err := tx.exec(fmt.Sprintf("PRAGMA user_version = %d", to))
	return err
}

// useWAL lets readers and the writer work at once. The choice is kept in the database.
func (s *Store) useWAL() error {
	unlock, err := s.lockForWriting()
	if err != nil {
		return err
	}
	defer unlock()
	var mode string
	if err = s.db.QueryRow("PRAGMA journal_mode = WAL").Scan(&mode); err == nil && mode != "wal" {
		err = errors.New("its file system does not allow write-ahead logging; set HANDCAR_HOME to a local folder")
	}
	return err
}
