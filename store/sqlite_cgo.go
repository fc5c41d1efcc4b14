//go:build cgo

package store

import (
	"errors"
	"slices"

	"github.com/mattn/go-sqlite3"
)

// sqliteFoundDamage includes a short read, which is how a lost write-ahead log shows while a job keeps its index open.
func sqliteFoundDamage(err error) bool {
	cause, _ := errors.AsType[sqlite3.Error](err)
	return hasCode(err, sqlite3.ErrCorrupt, sqlite3.ErrNotADB) || cause.ExtendedCode == sqlite3.ErrIoErrShortRead
}

func sqliteCouldNotRead(err error) bool  { return hasCode(err, sqlite3.ErrIoErr) }
func sqliteCouldNotWrite(err error) bool { return hasCode(err, sqlite3.ErrFull, sqlite3.ErrIoErr) }

func hasCode(err error, codes ...sqlite3.ErrNo) bool {
	var cause sqlite3.Error
	return errors.As(err, &cause) && slices.Contains(codes, cause.Code)
}
