package attempt

import (
	"os"

	"handcar/store"
)

// ForgetFetch makes the next attempt fill the step's folder again, since files are about to go from it.
func ForgetFetch(dir store.JobDir, step string) error { return os.RemoveAll(resultFile(dir, step)) }
