package doctor

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"handcar/spec"
	"handcar/store"
)

// database says what the repair found and did.
func database(home store.Home, repairs store.Repairs) Finding {
	if repairs.Damage == "" && len(repairs.Restored) == 0 {
		return Finding{"database", OK, "SQLite's checks pass", ""}
	}
	damage := "was older than the backups in the jobs' folders"
	if repairs.Damage != "" {
		damage = repairs.Damage + ", so it has been made anew"
	}
	detail := fmt.Sprintf("%s %s; restored the records of %s", home.Database(), damage, english.Plural(len(repairs.Restored), "job", ""))
	fix := "nothing more is needed"
	if repairs.SetAside != "" {
		fix = "once `handcar list -A` shows your jobs, you can remove the damaged file: rm " + shellWord(repairs.SetAside) + "*"
	}
	return Finding{"database", Warning, detail, fix}
}

// folders names the jobs whose records the repair could not bring back.
func folders(r *store.Store) Finding {
	ids, err := r.Unrecorded()
	switch {
	case err != nil:
		return Finding{"folders", Fault, err.Error(), "check the permissions of " + r.Home.Jobs()}
	case len(ids) == 0:
		return Finding{"folders", OK, "every job has a record", ""}
	}
	var paths []string
	for _, id := range ids {
		paths = append(paths, string(r.Home.Job(id)))
	}
	return Finding{
		"folders", Warning, "these hold jobs whose records could not be restored: " + spec.Some(paths),
		"copy what you need from workspace/output, code and logs in each, and remove it; until then gc keeps all stored files",
	}
}
