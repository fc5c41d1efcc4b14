package initializer

import (
	"sync"
	"sync/atomic"
	"time"
)

// Progress says how much of a source is in the store. TotalBytes leaves out files of unknown size.
type Progress struct {
	Files      int   `json:"files"`
	TotalFiles int   `json:"totalFiles"`
	Bytes      int64 `json:"bytes"`
	TotalBytes int64 `json:"totalBytes"`
}

type meter struct {
	files, totalFiles, bytes, totalBytes, downloaded atomic.Int64
}

func (m *meter) set(p Progress) {
	m.files.Store(int64(p.Files))
	m.bytes.Store(p.Bytes)
	m.totalBytes.Store(p.TotalBytes)
	m.totalFiles.Store(int64(p.TotalFiles))
}

// report passes on changes at a steady pace, and the last one when stopped.
func (m *meter) report(to func(Progress)) (stop func()) {
	if to == nil {
		return func() {}
	}
	var (
		last     Progress
		reporter sync.WaitGroup
	)
	send := func() {
		now := Progress{int(m.files.Load()), int(m.totalFiles.Load()), m.bytes.Load(), m.totalBytes.Load()}
		if now != last {
			last = now
			to(now)
		}
	}
	stopped := make(chan struct{})
	reporter.Go(func() {
		for {
			select {
			case <-time.After(125 * time.Millisecond):
				send()
			case <-stopped:
				send()
				return
			}
		}
	})
	return func() {
		close(stopped)
		reporter.Wait()
	}
}
