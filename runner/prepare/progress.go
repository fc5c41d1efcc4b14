package prepare

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/runner/layout"
	"handcar/store/files"
)

// A freeze is announced if it has more to read than this, which takes about a second.
const (
	quietBytes = 512 << 20
	quietFiles = 10_000
)

const progressInterval = 5 * time.Second

// progress is a files.Progress that tells the user of a long freeze, and what makes it long.
func (b *Batch) progress(unread []files.Found) (stored func(files.Found)) {
	var total int64
	for _, file := range unread {
		total += file.Info.Size()
	}
	if b.Progress == nil || total <= quietBytes && len(unread) <= quietFiles {
		return func(files.Found) {}
	}
	// Each file counts towards the folder, at the top of its project or source, that holds it.
	sizes := map[string]int64{}
	for _, file := range unread {
		_, below, _ := strings.Cut(file.Path, "/")
		sizes[filepath.Clean(strings.TrimSuffix(file.Source, below))] += file.Info.Size()
	}
	fmt.Fprintf(b.Progress, "handcar: storing %s (%s), which later jobs reuse while unchanged: %s; --exclude PATH leaves out what the job does not need\n",
		english.Plural(len(unread), "file", ""), humanize.IBytes(uint64(total)), layout.Heaviest(sizes))
	var mutex sync.Mutex
	var done int64
	said := time.Now()
	return func(file files.Found) {
		mutex.Lock()
		defer mutex.Unlock()
		if done += file.Info.Size(); time.Since(said) > progressInterval {
			said = time.Now()
			fmt.Fprintf(b.Progress, "handcar: stored %s of %s\n", humanize.IBytes(uint64(done)), humanize.IBytes(uint64(total)))
		}
	}
}
