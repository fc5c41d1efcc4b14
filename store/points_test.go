package store_test

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/store"
)

func (h measuredHome) change(t *testing.T, change func(*store.Tx) error) {
	require.NoError(t, h.Update(store.Unsynced, change))
}

// attemptPoints gives the values to steps that count up from first.
func attemptPoints(attempt int32, first int64, values ...store.Value) (points []store.Point) {
	for i, value := range values {
		points = append(points, store.Point{Step: first + int64(i), Value: value, Attempt: attempt})
	}
	return points
}

func TestBoundsLeaveOutWhatALaterAttemptAbandoned(t *testing.T) {
	unnumbered := attemptPoints(2, 5, 6, 7)
	unnumbered[0].StartsOver = true
	for name, test := range map[string]struct {
		later           []store.Point
		lowest, highest store.Value
	}{
		"scratch":    {attemptPoints(2, 1, 6, 7), 6, 7},
		"checkpoint": {attemptPoints(2, 3, 6, 7), 2, 9},
		"end":        {attemptPoints(2, 5, 6, 7), 1, 9},
		"twice":      {append(attemptPoints(2, 2, 5, 0), attemptPoints(3, 3, 7)...), 5, 9},
		"unnumbered": {unnumbered, 6, 7},
	} {
		h := newMeasuredHome(t)
		job, all := h.add(t, name, store.Detail{}), append(attemptPoints(1, 1, 9, 2, 1, 3), test.later...)
		h.change(t, func(tx *store.Tx) error { return tx.AddPoints(job, []store.History{{Name: "loss", Points: all}}) })
		metrics, err := h.Metrics(job)
		require.NoError(t, err)
		assert.Equal(t, []store.Metric{{Name: "loss", Last: 7, Bounds: store.Bounds{Lowest: test.lowest, Highest: test.highest}}}, metrics, name)

		var kept []store.Point
		require.NoError(t, h.EachRun(job, func(run store.History) error { kept = append(kept, run.Points...); return nil }))
		assert.Equal(t, all, kept, name)

		h.change(t, func(tx *store.Tx) error { return tx.DropPoints(job, "loss", 2) })
		h.change(t, func(tx *store.Tx) error { return tx.RenameMetric(job, "loss", "first/loss") })
		metrics, err = h.Metrics(job)
		require.NoError(t, err)
		assert.Equal(t, []store.Metric{{Name: "first/loss", Last: 3, Bounds: store.Bounds{Lowest: 1, Highest: 9}}}, metrics, name)
	}
}

func TestAnImageIsReadOnlyWhileItsFileIsUnchanged(t *testing.T) {
	h := newMeasuredHome(t)
	job, other := h.add(t, "job", store.Detail{}), h.add(t, "other", store.Detail{})
	path := filepath.Join(job.OutputDir, "events")
	require.NoError(t, os.MkdirAll(job.OutputDir, 0o700))
	require.NoError(t, os.WriteFile(path, []byte("..picture.."), 0o600))
	extent := store.Extent{File: path, Start: 2, Size: 7, Checksum: crc32.ChecksumIEEE([]byte("picture"))}
	h.change(t, func(tx *store.Tx) error {
		return tx.AddImages(job, []store.Image{{Name: "sample", Step: 3, Extent: extent}})
	})
	images, err := h.Images(job, "")
	require.NoError(t, err)
	require.Len(t, images, 1)
	data, err := h.ReadImage(job, images[0].ID)
	require.NoError(t, err)
	assert.Equal(t, "picture", string(data))

	_, err = h.ReadImage(other, images[0].ID)
	assert.ErrorIs(t, err, store.ErrNotFound)
	require.NoError(t, os.WriteFile(path, []byte("..another.."), 0o600))
	_, err = h.ReadImage(job, images[0].ID)
	assert.ErrorIs(t, err, store.ErrNotFound)
}
