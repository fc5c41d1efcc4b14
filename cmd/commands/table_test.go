package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestATableLinesUpFitsAndPassesNoTerminalCodes(t *testing.T) {
	rows := newTable("PATH", "DETAIL")
	rows.add("模型.pt", "two\nlines\x1b[2J")
	rows.add("a", "")
	for limit, want := range map[int]string{
		0:  "PATH     DETAIL\n模型.pt  two lines [2J\na\n",
		15: "PATH     DETAIL\n模型.pt  two l…\na\n",
		5:  "PATH\n模型…\na\n",
	} {
		var out strings.Builder
		rows.write(&out, tableStyle{width: limit})
		assert.Equal(t, want, out.String())
	}
}

func TestLengthsOfTimeAreBrief(t *testing.T) {
	for length, want := range map[time.Duration]string{
		-time.Second: "0ms", 28 * time.Millisecond: "28ms", 1500 * time.Millisecond: "1.5s", 59 * time.Second: "59s",
		61 * time.Second: "1m01s", 90 * time.Minute: "1h30m", 49 * time.Hour: "2d01h",
	} {
		assert.Equal(t, want, brief(length))
	}
}
