//go:build cgo

package store

import (
	"errors"
	"slices"

	"github.com/mattn/go-sqlite3"
)

func sqliteFoundDamage(err error) bool   { return hasCode(err, sqlite3.ErrCorrupt, sqlite3.ErrNotADB) }
func sqliteCouldNotWrite(err error) bool { return hasCode(err, sqlite3.ErrFull, sqlite3.ErrIoErr) }

func hasCode(err error, codes ...sqlite3.ErrNo) bool {
	var cause sqlite3.Error
	return errors.As(err, &cause) && slices.Contains(codes, cause.Code)
}
