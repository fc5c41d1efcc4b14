package printed

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The race detector sees it if choosing a form writes what Picks reads.
func TestPicksMayBeAskedWhileOutputIsRead(t *testing.T) {
	picker := New([]string{"loss"}, picked{})
	picks := make(chan bool)
	go func() { picks <- picker.Picks("loss") }()
	scanner := picker.Scanner(0, width)
	fmt.Fprintln(scanner, "loss=1")
	scanner.Flush()
	assert.True(t, <-picks)
	assert.True(t, picker.Findings()[0].Seen)
}
