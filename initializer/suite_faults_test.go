package initializer

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// Every remote scheme must come through bad networks, bad servers and killed processes.

func TestACutOrStalledDownloadResumes(t *testing.T) {
	for name, fault := range map[string]hubtest.Fault{"cut": {CutAfter: 60_000}, "stalled": {StallAfter: 60_000}} {
		t.Run(name, func(t *testing.T) {
			everyScheme(t, func(t *testing.T, h home, s server) {
				h.retry.StallTimeout = 300 * time.Millisecond
				spoil(s.Wire, one, fault)
				got := h.gives(s.request, s.holding(noise(100_000)))
				assert.EqualValues(t, 100_000, got.Record.Downloaded)
				assert.Contains(t, got.log, "trying again")
			})
		})
	}
}

func TestADownloadThatKeepsAdvancingIsNeverGivenUp(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		spoilAlways(s.Wire, one, hubtest.Fault{CutAfter: 1000})
		h.gives(s.request, s.holding(noise(30_000)))
	})
}

func TestADownloadStartsOverWhereItCannotResume(t *testing.T) {
	for name, fault := range map[string]hubtest.Fault{
		"range ignored": {IgnoreRange: true}, "range refused": {Status: http.StatusRequestedRangeNotSatisfiable},
	} {
		t.Run(name, func(t *testing.T) {
			everyScheme(t, func(t *testing.T, h home, s server) {
				spoil(s.Wire, one, hubtest.Fault{CutAfter: 60_000}, fault)
				h.gives(s.request, s.holding(noise(100_000)))
				assert.Equal(t, []string{"", "bytes=60000-", ""}, ranges(s.Wire, one))
			})
		})
	}
}

func TestALargeFileComesInRangesOrElseWhole(t *testing.T) {
	text := noise(17 << 20)
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding(text)
		spoil(s.Wire, one, hubtest.Fault{CutAfter: 1000})
		assert.EqualValues(t, len(text), h.gives(s.request, want).Record.Downloaded)
		assert.Subset(t, ranges(s.Wire, one), []string{"bytes=0-8388607", "bytes=8388608-16777215", "bytes=16777216-"})
		spoilAlways(s.Wire, one, hubtest.Fault{IgnoreRange: true})
		newHome(t).gives(s.request, want)
	})
}

func TestBusyServersAreTriedAgain(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		spoil(s.Wire, one, hubtest.Fault{Status: 503}, hubtest.Fault{Status: 429, Header: http.Header{"Retry-After": {"1"}}})
		assert.Contains(t, h.gives(s.request, s.holding("content")).log, "429 Too Many Requests; trying again in 1s")
	})
}

func TestCorruptBytesNeverReachTheJob(t *testing.T) {
	folderSchemes(t, func(t *testing.T, h home, s server) {
		for _, name := range []string{"large.bin", "small.txt"} {
			s.put(named(name))
			spoilAlways(s.Wire, name, hubtest.Fault{Corrupt: true})
			assert.Regexp(t, name+".*checksum mismatch", h.fails(s.request))
			assert.Empty(t, h.partials())
			spoil(s.Wire, name, hubtest.Fault{Corrupt: true})
			h.gives(s.request, named(name))
		}
	})
}

func TestAKilledFetchIsResumedByTheNext(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding(noise(100_000))
		spoil(s.Wire, one, hubtest.Fault{StallAfter: 60_000})
		h.startChild(s.request, "bytes=60000")()
		require.Len(t, h.partials(), 1)
		assert.EqualValues(t, 40_000, h.gives(s.request, want).Record.Downloaded)
	})
}

func TestADamagedPartialFileIsNotResumed(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding(noise(100_000))
		spoil(s.Wire, one, hubtest.Fault{CutAfter: 60_000}, hubtest.Fault{Status: 403}, hubtest.Fault{Status: 403})
		h.fails(s.request)
		s.SetFault(nil)
		dir := h.partials()[0].Path
		for name, text := range read(t, dir) {
			if len(text) == 60_000 {
				write(t, dir, map[string]string{name: strings.Repeat("\x00", len(text))}) // as after a power cut
			}
		}
		assert.EqualValues(t, 100_000, h.gives(s.request, want).Record.Downloaded)
	})
}

func TestAnInterruptedFetchIsNeverTakenForWhole(t *testing.T) {
	folderSchemes(t, func(t *testing.T, h home, s server) {
		want := named("1.txt", "2.txt", "3.txt")
		s.put(want)
		s.SetFault(func(r hubtest.Request) hubtest.Fault {
			return hubtest.Fault{Hang: carries(r, "2.txt") || carries(r, "3.txt")}
		})
		h.startChild(s.request, "files=1")()
		answerAll(s.Wire, hubtest.Fault{Status: 503})
		assert.Contains(t, h.fails(s.request), "503")
		assert.Equal(t, []string{"dataset " + s.request.URI + `: "2.txt"`, "dataset " + s.request.URI + `: "3.txt"`}, h.Missing(s.request))
		assert.Contains(t, h.fails(s.offline()), `"2.txt", "3.txt"`)
		s.SetFault(nil)
		assert.EqualValues(t, 10, h.gives(s.request, want).Record.Downloaded)
	})
}

func TestAWaitingFetchTakesOverFromAKilledOne(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding(noise(100_000))
		spoil(s.Wire, one, hubtest.Fault{StallAfter: 60_000})
		kill := h.startChild(s.request, "bytes=60000")
		cleared, err := h.ClearPartials()
		require.NoError(t, err)
		assert.Empty(t, cleared, "a download in use is left alone")
		var log syncBuffer
		dest, done := filepath.Join(t.TempDir(), "dataset"), make(chan error)
		go func() {
			_, err := h.Fetch(t.Context(), s.request, dest, &log, nil)
			done <- err
		}()
		log.await(t, "waiting for another job that is fetching "+s.request.URI)
		kill()
		require.NoError(t, <-done)
		assert.Equal(t, brief(want), brief(read(t, dest)))
		assert.Equal(t, []string{"", "bytes=60000-"}, ranges(s.Wire, one))
	})
}

func TestJobsThatFetchTogetherDownloadOnce(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		want := s.holding(noise(100_000))
		var jobs sync.WaitGroup
		for range 6 {
			jobs.Go(func() {
				if got, err := h.try(s.request); assert.NoError(t, err) {
					assert.Equal(t, brief(want), brief(read(t, got.dir)))
				}
			})
		}
		jobs.Wait()
		assert.Len(t, ranges(s.Wire, one), 1)
	})
}

func TestACancelledFetchEndsAndItsRemainsCanBeCleared(t *testing.T) {
	everyScheme(t, func(t *testing.T, h home, s server) {
		s.holding(noise(100_000))
		spoil(s.Wire, one, hubtest.Fault{StallAfter: 60_000})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := h.Fetch(ctx, s.request, filepath.Join(t.TempDir(), "dataset"), io.Discard, func(p Progress) {
			if p == (Progress{0, 1, 60_000, 100_000}) {
				cancel()
			}
		})
		require.ErrorIs(t, err, context.Canceled)
		cleared, err := h.ClearPartials()
		require.NoError(t, err)
		require.Len(t, cleared, 1)
		assert.GreaterOrEqual(t, cleared[0].Bytes, int64(60_000))
		assert.NoDirExists(t, cleared[0].Path)
	})
}
