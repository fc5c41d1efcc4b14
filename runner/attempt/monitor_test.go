package attempt

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnOldKernelKillStopsExplainingDeaths(t *testing.T) {
	var kills trailingCount
	began := time.Now()
	for _, sample := range []struct{ seconds, count, baseline int64 }{{0, 5, 5}, {30, 6, 5}, {60, 6, 5}, {119, 6, 5}, {120, 6, 6}, {900, 7, 6}} {
		kills.note(began.Add(time.Duration(sample.seconds)*time.Second), func() int64 { return sample.count })
		assert.Equal(t, sample.baseline, kills.older, "after %d s", sample.seconds)
	}
}
