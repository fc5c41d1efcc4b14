package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"handcar/store"
)

func TestControlCAtADebuggersPromptCancelsTheLineAndElsewhereStopsTheJob(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "import time\nloss = 21\nbreakpoint()\nprint('went on')\ntime.sleep(600)")
	w := s.inWindow("run", "--name", "job", "train.py")
	w.awaitText("(Pdb) ")
	w.press("p mistake")
	w.awaitText("p mistake")
	w.press(controlC)
	s.eventually("the prompt is back", func() bool {
		_, after, _ := strings.Cut(w.text(), "KeyboardInterrupt")
		return strings.Contains(after, "(Pdb) ")
	})
	w.press("p loss * 2\r")
	w.awaitText("42\r\n")
	w.press("c\r")
	w.awaitText("went on")
	s.eventually("the job is past the breakpoint", func() bool { return s.get("job").Reason != store.ReasonBreakpoint })
	w.press(controlC)

	w.assertExit(130)
	s.assertState("job", store.Stopped, "Stopped")
}

func TestABreakpointInADetachedJobWaitsForAttach(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		stop    string
		command []string
	}{
		"breakpoint":  {"breakpoint()", []string{"train.py"}},
		"set_trace":   {"import pdb; pdb.set_trace()", []string{"train.py"}},
		"post_mortem": {"try: 1 / 0\nexcept Exception: import pdb; pdb.post_mortem()", []string{"train.py"}},
		"in a child":  {"breakpoint()", []string{"--", "sh", "-c", "python train.py; true"}},
		"module":      {"import os; print('went on', flush=True); os._exit(0)", []string{"--", "python", "-m", "pdb", "train.py"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.write("train.py", "import sys\nprint('input:', repr(sys.stdin.read()) if 'pdb' not in sys.modules else '')\n"+c.stop+"\nprint('went on')")
			s.ok(append([]string{"run", "-d", "--name", "job"}, c.command...)...)
			s.eventually("the job is at its prompt", func() bool {
				return s.get("job").Reason == store.ReasonBreakpoint && strings.HasSuffix(s.ok("logs", "job"), "(Pdb) ")
			})
			assert.Regexp(t, "Running .* at a breakpoint; `handcar attach default/job`", s.ok("list"))

			w := s.inWindow("attach", "job")
			w.awaitText("(Pdb) ")
			w.press("p 6 * 7\r")
			w.awaitText("42\r\n")
			w.press("c\r")
			w.awaitText("went on")
			w.assertExit(0)
			s.assertState("job", store.Complete, store.ReasonCompleted)
		})
	}
}

func TestAJobAtABreakpointCanBeStopped(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "breakpoint()\npass")
	s.ok("run", "-d", "--name", "job", "train.py")
	s.eventually("the job is at its prompt", func() bool { return s.get("job").Reason == store.ReasonBreakpoint })
	s.ok("stop", "job")
	s.assertState("job", store.Stopped, "Stopped")
}
