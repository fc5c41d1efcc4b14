package commands

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/term"

	"handcar/runner/terminal"
	"handcar/spec/secret"
)

// streams are where a command reads and writes: the process's own files, or a test's.
type streams struct {
	stdin, stdout, stderr *os.File
	// out buffers stdout, and is flushed when the command returns.
	out   *bufio.Writer
	hints hints
}

func newStreams(stdin, stdout, stderr *os.File) *streams {
	return &streams{stdin: stdin, stdout: stdout, stderr: stderr, out: bufio.NewWriterSize(stdout, 64<<10)}
}

// printf prints a result. A failure to write shows when the buffer is flushed.
func (s *streams) printf(format string, args ...any) { fmt.Fprintf(s.out, format, args...) }

// remark tells the user something that is not a result. An error may quote a token typed in the wrong place.
func (s *streams) remark(format string, args ...any) {
	text := []byte(s.hints.point(fmt.Sprintf("handcar: "+format+"\n", args...)))
	fmt.Fprintf(s.stderr, "%s", secret.Replace(text, new(secret.Set).Find(text, secret.Certain)))
}

func (s *streams) remarkEach(notices []string) {
	for _, notice := range notices {
		s.remark("%s", notice)
	}
}

func (s *streams) printJSON(value any) error {
	encoder := s.jsonEncoder()
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (s *streams) jsonEncoder() *json.Encoder {
	encoder := json.NewEncoder(s.out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// show prints value as JSON if that was asked for, and otherwise calls plain.
func (s *streams) show(as format, value any, plain func()) error {
	if as == formatJSON {
		return s.printJSON(value)
	}
	plain()
	return nil
}

func (s *streams) printTable(t *table) { t.write(s.out, tableStyle{colour: s.usesColour()}) }

// printFitted cuts each row at the terminal's edge, for a listing whose details another command shows.
func (s *streams) printFitted(t *table) { t.write(s.out, s.fitted()) }

func (s *streams) fitted() tableStyle {
	return tableStyle{width: widthOf(s.stdout), colour: s.usesColour()}
}

func (s *streams) usesColour() bool { return isTerminal(s.stdout) && os.Getenv("NO_COLOR") == "" }

func (s *streams) windowSize() terminal.Size { return terminal.SizeOf(s.stdout, s.stderr, s.stdin) }

// merged reports whether results and remarks go to the same place.
func (s *streams) merged() bool {
	first, err := s.stdout.Stat()
	second, otherErr := s.stderr.Stat()
	return err == nil && otherErr == nil && os.SameFile(first, second)
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// widthOf is 0 for what is no terminal.
func widthOf(file *os.File) int {
	width, _, _ := term.GetSize(int(file.Fd()))
	return width
}
