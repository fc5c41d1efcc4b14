package attempt

import (
	"errors"
	"os"
	"path/filepath"
)

// writeWandbFiles gives a trial the files that its W&B sweep's command names.
func (a *Attempt) writeWandbFiles() (err error) {
	for name, text := range a.config.Job.WandbFiles() {
		err = errors.Join(err, os.WriteFile(filepath.Join(a.dir.Output(), name), []byte(text), 0o644))
	}
	return err
}
