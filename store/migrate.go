package store

import (
	"embed"
	"fmt"
)

// A migration's number is its place in this folder. One that has been released is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) migrate() error {
	steps, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	version, err := s.version(len(steps))
	if err != nil || version == len(steps) {
		return err
	}
	if err := s.useWAL(); err != nil {
		return err
	}
	return s.Update(Synced, func(tx *Tx) error {
		// Another process may have got here first.
		version, err := tx.version(len(steps))
		if err != nil {
			return err
		}
		for _, step := range steps[version:] {
			script, err := migrations.ReadFile("migrations/" + step.Name())
			if err == nil {
				_, err = tx.exec(string(script))
			}
			if err != nil {
				return fmt.Errorf("migration %s: %w", step.Name(), err)
			}
		}
		_, err = tx.exec(fmt.Sprintf("PRAGMA user_version = %d", len(steps)))
		return err
	})
}

func (r Reader) version(newest int) (version int, err error) {
	err = r.sql.QueryRow("PRAGMA user_version").Scan(&version)
	if err == nil && version > newest {
		err = fmt.Errorf("it has format %d and this Handcar knows up to %d; upgrade Handcar", version, newest)
	}
	return version, err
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
		err = fmt.Errorf("its file system does not allow write-ahead logging; set HANDCAR_HOME to a local folder")
	}
	return err
}

// Outdated reports whether a newer Handcar has upgraded the database since this one opened it.
func (r Reader) Outdated() bool {
	steps, _ := migrations.ReadDir("migrations") // they were read when the store was opened
	version, _ := r.version(len(steps))
	return version > len(steps)
}
