package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPrintedUnitIsInTheRecord(t *testing.T) {
	j := newJob(t)
	c := j.collector("peak", "loss", "acc")
	printLine(c, "peak: 900 MB used, acc: 85%, loss: 0.3 New best")
	j.finish(c)
	assert.Equal(t, map[string]string{"peak": "MB", "acc": "%"}, j.record().Units)
}
