package gc

import (
	"handcar/spec"
	"handcar/store"
)

// JobSize is the room that a job's folder takes. A file that it shares counts for its share.
func JobSize(home store.Home, id spec.ID) int64 { return sizeOf(string(home.Job(id))) }
