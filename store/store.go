// Package store keeps jobs, their resolved runtimes, steps and events in SQLite, and knows where
// everything lies in the Handcar home. It holds the only SQL.
//
// Jobs is the one query that yields job records. Every change happens inside Update, which takes a
// file lock first: writers then queue in the kernel, and none ever sees "database is locked".
//
// The records outlive the database: each job's folder has a backup of its rows, from which Repair
// builds a new one.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gofrs/flock"

	"handcar/store/files"
)

// ErrNotFound reports a job or object that does not exist.
var ErrNotFound = errors.New("not found")

// Store is an open home. It is safe for concurrent use, by goroutines and by processes.
type Store struct {
	Reader
	Files *files.Store
	db    *sql.DB
	// writeLock is the file that writers queue on.
	writeLock string
}

// Reader holds the queries, which work the same inside and outside a transaction.
type Reader struct {
	Home Home
	sql  interface {
		Query(query string, args ...any) (*sql.Rows, error)
		QueryRow(query string, args ...any) *sql.Row
		Exec(query string, args ...any) (sql.Result, error)
	}
}

// Tx is a write transaction. Everything in it happens at the one instant Now.
type Tx struct {
	Reader
	Now Time
	// wrote is set by a change that watchers should see, and needsRoom by any.
	wrote, needsRoom bool
	changed          changes
}

// Open opens the home, creating or upgrading it as needed.
func Open(home Home) (*Store, error) {
	if err := home.create(); err != nil {
		return nil, err
	}
	home.makeRoomToOpen()
	s := newStore(home, home.Database())
	if err := s.upgrade(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", home.Database(), err), s.Close())
	}
	if missing(home.settingsBackup()) && !home.DiskFull() {
		_ = s.backUpMissing() // the settings come last, so the next command goes on after a kill
	}
	return s, nil
}

func newStore(home Home, database string) *Store {
	db := connect(home, database)
	lock := home.Lock("database" + strings.TrimPrefix(database, home.Database()))
	return &Store{Reader: Reader{home, db}, Files: home.Files(), db: db, writeLock: lock}
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// Durability says what a commit must survive.
type Durability string

const (
	// Synced survives a power cut. It is for what acknowledges, admits or ends a job.
	Synced Durability = "FULL"
	// Unsynced survives the death of any process. A power cut may undo it, but harms nothing else.
	// A full disk may refuse it, with ErrDiskFull.
	Unsynced Durability = "NORMAL"
)

// Update runs change as one transaction, and then wakes those who watch Home.Changed.
func (s *Store) Update(durability Durability, change func(*Tx) error) error {
	tx, err := s.commit(durability, change)
	if err != nil {
		return err
	}
	if durability == Synced {
		_ = s.backUp(tx.changed) // the change stands, even if the disk has no room for a second copy
	}
	if tx.wrote {
		s.announce()
	}
	return nil
}

func (s *Store) commit(durability Durability, change func(*Tx) error) (*Tx, error) {
	unlock, err := s.lockForWriting()
	if err != nil {
		return nil, err
	}
	defer unlock()

	ctx := context.Background()
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = "+string(durability)); err != nil {
		return nil, err
	}
	inner, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	tx := &Tx{Reader: Reader{s.Home, inner}, Now: Now()}
	if err = change(tx); err == nil && tx.needsRoom {
		err = s.Home.makeRoomToCommit(durability)
	}
	if err != nil {
		_ = inner.Rollback() // the first error is the one to report
		return nil, err
	}
	if err := inner.Commit(); err != nil {
		return nil, fmt.Errorf("write %s: %w", s.Home.Database(), err)
	}
	return tx, nil
}

func (s *Store) lockForWriting() (unlock func(), err error) {
	lock := flock.New(s.writeLock)
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil // closing the file releases it in any case
}

// announce cannot fail in a way that matters: watchers also look on a timer.
func (s *Store) announce() {
	if file, err := os.OpenFile(s.Home.Changed(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write([]byte{'\n'})
		_ = file.Close()
	}
}

// exec runs a statement and returns the number of rows that it changed.
func (tx *Tx) exec(query string, args ...any) (int64, error) {
	result, err := tx.sql.Exec(query, args...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	if changed > 0 {
		tx.wrote, tx.needsRoom = true, true
	}
	return changed, err
}

// each calls visit for every row of a query.
func (r Reader) each(visit func(*sql.Rows) error, query string, args ...any) error {
	rows, err := r.sql.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect returns every row of a query; fields says where each column goes.
func collect[T any](r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	items := []T{}
	err := r.each(func(rows *sql.Rows) error {
		var item T
		err := rows.Scan(fields(&item)...)
		items = append(items, item)
		return err
	}, query, args...)
	return items, err
}

func whole[T any](value *T) []any { return []any{value} }

// Check returns what SQLite's checks find wrong with the database.
func (s *Store) Check() ([]string, error) {
	return collect(s.Reader, whole[string], `
		SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'
		UNION ALL SELECT 'a row of ' || "table" || ' refers to nothing' FROM pragma_foreign_key_check
		UNION ALL SELECT 'the record of ' || name || ' is garbled' FROM jobs WHERE NOT (json_valid(detail) AND json_valid(steps))`)
}
