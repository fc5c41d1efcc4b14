package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"handcar/initializer/hubtest"
)

// recordTerminal starts a command in a terminal of 80 columns, and returns its keyboard and a wait for
// text, which gives all that the terminal has received.
func (s *sandbox) recordTerminal(cmd *exec.Cmd) (keyboard io.Writer, awaitText func(string) string) {
	s.t.Helper()
	record, err := os.CreateTemp(s.root, "terminal")
	require.NoError(s.t, err)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(s.t, err)
	go func() { _, _ = io.Copy(record, terminal) }()
	s.t.Cleanup(func() { _, _, _, _ = cmd.Process.Kill(), terminal.Close(), cmd.Wait(), record.Close() })
	return terminal, func(text string) string {
		s.t.Helper()
		s.eventually("the terminal shows "+text, func() bool { return strings.Contains(s.read(record.Name()), text) })
		return s.read(record.Name())
	}
}

func TestBarsShowADownloadAndLeaveEveryRemark(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	hub := s.serveHub()
	hub.Commit("org/model", "main", map[string]string{"model.safetensors": strings.Repeat("w", 100_000)})
	hub.SetFault(func(hubtest.Request) hubtest.Fault { return hubtest.Fault{StallAfter: 50_000} })
	keyboard, awaitText := s.recordTerminal(s.command("run", "--name", "job", "--model", "hf://org/model", "--dataset", "hf://org/data", "--", "true"))
	awaitText("[========>       ] 50 kB of 100 kB")
	awaitText("dataset-initializer took")
	_, err := io.WriteString(keyboard, "\x03")
	require.NoError(t, err)
	shown := awaitText("job job is Stopped")
	for _, remark := range []string{"submitted job", "dataset-initializer took"} {
		assert.Equal(t, 1, strings.Count(shown, remark), shown)
	}
	assert.Greater(t, strings.LastIndex(shown, "\x1b[J"), strings.LastIndex(shown, "100 kB"), "the last bar is erased")

	// These steps end before they get a bar.
	_, awaitText = s.recordTerminal(s.command("run", "--model", s.write("weights.pt", "w"), "--dataset", "hf://org/data", "--", "printf", "no newline"))
	shown = awaitText("is Complete")
	assert.Equal(t, 2, strings.Count(shown, "-initializer took"), shown)
	assert.Regexp(t, `no newline\r*\nhandcar: `, shown)
}

func TestBashCompletesCommandsFlagsAndNames(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.write("train.py", "")
	s.ok("run", "-d", "--suspend", "--name", "here-job", "--", "true")
	s.ok("run", "-d", "--suspend", "--name", "there-job", "-n", "team", "--", "true")
	s.setenv("PS1", "ready> ")
	s.setenv("TERM", "dumb")
	keyboard, awaitText := s.recordTerminal(s.program("bash", "--norc", "-i"))
	awaitText("ready> ")
	_, err := io.WriteString(keyboard, `eval "$(handcar completion bash)"; typed() { shift; IFS='|'; echo "$*"; }`+"\n")
	require.NoError(t, err)
	for keys, want := range map[string]string{
		"ev\t\t":                          "events|here-job",
		"logs -n te\t\t--st\tno\t":        "logs|-n|team|there-job|--step|node-0",
		"wait --for=Fa\th\t":              "wait|--for=Failed|here-job",
		"run -e A=b --runt\tpy\ttra\t":    "run|-e|A=b|--runtime|python|train.py",
		"runtime get torch-d\t--out\tj\t": "runtime|get|torch-distributed|--output|json",
	} {
		// Ctrl-A goes to the start of the line, so that the completed words are printed instead of run.
		_, err := io.WriteString(keyboard, "handcar "+keys+"\x01typed \n")
		require.NoError(t, err)
		awaitText(want)
	}
}
