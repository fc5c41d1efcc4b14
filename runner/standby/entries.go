package standby

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"handcar/runner/locks"
	"handcar/runner/proc"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// Lifetime is how long interpreters wait.
const Lifetime = 10 * time.Minute

// Entry announces a supervisor that stands by with interpreters. It counts while its lock is held.
type Entry struct {
	AttemptID string `json:"attemptId"`
	// Job is a queued job, or the name that is reserved for the next run.
	Job spec.ID `json:"job"`
	// After is set for a next run, to the job that it is expected to repeat. Key sums up how that was submitted.
	After  spec.ID `json:"after,omitzero"`
	Key    string  `json:"key,omitempty"`
	Script string  `json:"script"`
	// Heritage is that of the process that started the supervisor.
	Heritage string    `json:"heritage"`
	Until    time.Time `json:"until"`
	// PID is set once the supervisor has started.
	PID int `json:"pid"`
	// Ready is set once the imports are done.
	Ready bool `json:"ready"`

	home store.Home
}

// IsForNextRun reports whether the job has yet to be submitted.
func (e Entry) IsForNextRun() bool { return e.After != spec.ID{} }

func folder(home store.Home) string { return filepath.Join(string(home), "standby") }

func (e Entry) file(suffix string) string { return filepath.Join(folder(e.home), e.AttemptID+suffix) }

// Heritage sums up what a supervisor started by this process would inherit, and pass on to its job.
func Heritage() string {
	groups, _ := os.Getgroups()
	facts := []any{proc.Confinement(), os.Geteuid(), os.Getegid(), groups}
	// What this system does not have counts as empty.
	if program, err := os.Stat(proc.Self()); err == nil {
		facts = append(facts, program.Size(), program.ModTime().UnixNano())
	}
	for _, name := range []string{"cgroup", "oom_score_adj"} {
		text, _ := os.ReadFile("/proc/self/" + name)
		facts = append(facts, text)
	}
	for _, name := range []string{"mnt", "net", "pid", "user", "ipc", "uts"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + name)
		facts = append(facts, namespace)
	}
	return files.Digest(facts...)
}

// Announce lists the entry, and returns its lock and its listening socket, for the supervisor to inherit.
// The caller holds the database's write lock.
func Announce(home store.Home, e Entry) (inherited []*os.File, err error) {
	e.home, e.Heritage, e.Until = home, Heritage(), time.Now().Add(Lifetime)
	if err := os.Mkdir(folder(home), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	removeDead(home)
	lock, err := locks.Take(e.file(".lock"))
	if err != nil {
		return nil, err
	}
	var socket *os.File
	err = e.withAddress(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		socket, err = listener.File()
		return errors.Join(err, listener.Close())
	})
	if err == nil {
		err = e.Save()
	}
	if err != nil {
		e.Remove()
		_ = socket.Close() // it may never have been made
		return nil, errors.Join(err, lock.Close())
	}
	return []*os.File{lock, socket}, nil
}

// withAddress reaches the socket through its folder's descriptor where its path is too long for an address.
func (e Entry) withAddress(use func(*net.UnixAddr) error) error {
	const longest = 103
	path := e.file(".sock")
	if len(path) > longest {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Net: "unix", Name: path})
}

// Load reads one entry.
func Load(home store.Home, attemptID string) (Entry, error) {
	e := Entry{home: home, AttemptID: attemptID}
	err := files.LoadJSON(e.file(".json"), &e)
	return e, err
}

func each(home store.Home, visit func(e Entry, alive bool)) {
	names, _ := os.ReadDir(folder(home)) // without the folder, there are none
	for _, name := range names {
		if id, isLock := strings.CutSuffix(name.Name(), ".lock"); isLock {
			e, err := Load(home, id)
			held, _ := locks.Held(e.file(".lock"))
			if err == nil || !held {
				visit(e, held)
			}
		}
	}
}

func removeDead(home store.Home) {
	each(home, func(e Entry, alive bool) {
		if !alive {
			e.Remove()
		}
	})
}

// List returns the supervisors that stand by, oldest first.
func List(home store.Home) (entries []Entry) {
	each(home, func(e Entry, alive bool) {
		if alive {
			entries = append(entries, e)
		}
	})
	slices.SortFunc(entries, func(a, b Entry) int { return a.Until.Compare(b.Until) })
	return entries
}

// Save is for the supervisor itself, to say how far it has come.
func (e Entry) Save() error { return save(e.file(".json"), e) }

// save does not bring back a home that has been removed.
func save(path string, value any) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return err
	}
	return files.SaveJSON(path, value)
}

// Remove unlists the entry. What cannot be removed counts for nothing once the lock is free.
func (e Entry) Remove() {
	for _, suffix := range []string{".json", ".sock", ".lock"} {
		_ = os.Remove(e.file(suffix))
	}
}

// Connect returns a socket over which the supervisor takes a job.
func (e Entry) Connect() (connection *net.UnixConn, err error) {
	err = e.withAddress(func(address *net.UnixAddr) error {
		connection, err = net.DialUnix("unix", nil, address)
		return err
	})
	return connection, err
}

// Dismiss tells the supervisor that there will be no job. One that has just been given a job keeps it.
func (e Entry) Dismiss() {
	if connection, err := e.Connect(); err == nil {
		_ = connection.Close()
	}
}

// AwaitEnd returns once the supervisor no longer stands by.
func (e Entry) AwaitEnd() error { return locks.AwaitRelease(e.file(".lock")) }

// Declined is the last script whose imports could not be run ahead.
type Declined struct {
	// Inputs sums up the code and environment, which are not tried again for a while.
	Inputs string    `json:"inputs"`
	Script string    `json:"script"`
	Why    string    `json:"why"`
	Time   time.Time `json:"time"`
}

func declinedFile(home store.Home) string { return filepath.Join(folder(home), "declined.json") }

// Save replaces the last one.
func (d Declined) Save(home store.Home) error { return save(declinedFile(home), d) }

// LastDeclined returns nothing if there has been none lately.
func LastDeclined(home store.Home) (d Declined) {
	if files.LoadJSON(declinedFile(home), &d) != nil || time.Since(d.Time) > Lifetime {
		return Declined{}
	}
	return d
}
