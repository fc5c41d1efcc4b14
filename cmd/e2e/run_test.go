package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestScriptRunsAsItWasWhenSubmitted(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	release := s.startHeld("first")
	s.write("train.py", `print("as submitted")`)
	s.ok("run", "-d", "--name", "second", "--after", "first", "train.py")
	s.write("train.py", `print("edited")`)
	release()

	s.await("second", store.Complete)
	assert.Equal(t, "as submitted\n", s.ok("logs", "second"))
}
