package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io/fs"
	"net/url"
	"os"

	"github.com/mattn/go-sqlite3"
)

// errLost keeps an empty database from taking the place of one whose jobs are still there.
var errLost = errors.New("the database is missing or empty, but the home holds jobs")

// IsDamage reports whether an error means that the database is damaged or lost. Repair mends both.
func IsDamage(err error) bool {
	return errors.Is(err, errLost) || sqliteFoundDamage(err)
}

func (h Home) databaseIsLost() bool {
	isEmpty := func() bool {
		info, err := os.Stat(h.Database())
		return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
	}
	if !isEmpty() {
		return false
	}
	folders, _ := h.JobFolders() // a new home may not have the folder yet
	// Another process may have made the database and its first job meanwhile.
	return len(folders) > 0 && isEmpty()
}

// connector opens the database file at path.
type connector struct {
	home Home
	path string
}

func connect(home Home, path string) *sql.DB { return sql.OpenDB(connector{home, path}) }

// Driver implements driver.Connector.
func (connector) Driver() driver.Driver { return &sqlite3.SQLiteDriver{} }

// Connect implements driver.Connector.
func (c connector) Connect(context.Context) (driver.Conn, error) {
	if c.path == c.home.Database() && c.home.databaseIsLost() {
		return nil, errLost
	}
	address := url.URL{Scheme: "file", Path: c.path, RawQuery: "_busy_timeout=60000&_foreign_keys=1&_txlock=immediate&_stmt_cache_size=32&_mutex=no"}
	opened, err := c.Driver().Open(address.String())
	if err != nil {
		return nil, err
	}
	file, err := os.Stat(c.path)
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return &connection{opened.(sqliteConn), c.path, file}, nil
}

// sqliteConn is all that database/sql asks of the driver's connections.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
}

// connection remembers which file it opened.
type connection struct {
	sqliteConn
	path string
	file fs.FileInfo
}

// ResetSession runs before each reuse. It drops the connection once the file has been removed, cut short
// or replaced. A supervisor or watcher then starts no jobs from records that nobody else can read, and
// goes on in the new database after a repair.
func (c *connection) ResetSession(ctx context.Context) error {
	now, err := os.Stat(c.path)
	if err != nil || !os.SameFile(now, c.file) || now.Size() < c.file.Size() {
		return driver.ErrBadConn
	}
	c.file = now
	return c.sqliteConn.ResetSession(ctx)
}
