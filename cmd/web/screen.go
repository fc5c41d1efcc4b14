package web

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	terminal "github.com/buildkite/terminal-to-html/v3"
	"github.com/dustin/go-humanize"
)

// The screen is wider than a terminal, since a progress bar that wrapped would not be overwritten.
const screenColumns, screenLines = 1000, 100

// screen plays a log as a terminal would: with colours, and with progress bars redrawn in place.
type screen struct {
	terminal *terminal.Screen
	keep     int
	// shown is the lines last sent that the cursor can still reach, and scrolled those that have since left its reach.
	shown, scrolled []string
	// omitted counts the lines that have dropped off the front of scrolled.
	omitted int
	// partial is the start of a character whose end has not been read.
	partial []byte
}

// frame tells the page to remove its last Drop lines, and then to add Lines.
type frame struct {
	Drop  int     `json:"drop"`
	Lines [][]run `json:"lines"`
}

// run is text, and the terminal styles in which it was written.
type run struct {
	Text   string `json:"text"`
	Styles string `json:"styles,omitempty"`
}

// newScreen sends at most keep lines in a frame, besides those on the screen.
func newScreen(keep int) (s *screen, err error) {
	s = &screen{keep: keep}
	if s.terminal, err = terminal.NewScreen(terminal.WithMaxSize(screenColumns, screenLines), terminal.WithSize(screenColumns, screenLines)); err != nil {
		return nil, err
	}
	s.terminal.ScrollOutFunc = func(line string) {
		if s.scrolled = append(s.scrolled, strings.TrimSuffix(line, "\n")); len(s.scrolled) > s.keep {
			s.scrolled, s.omitted = s.scrolled[1:], s.omitted+1
		}
	}
	return s, nil
}

// commandStrings set titles and embed links and images. One that is never ended would swallow the
// rest of the log, so here a line's end ends it too.
var commandStrings = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b[\]_][^\a\x1b\n]*(\a|\x1b\\)?`) })

func (s *screen) draw(written []byte, skipped int) frame {
	if skipped > 0 {
		s.partial = fmt.Appendf(nil, "\n\x1b[0;2m[%s skipped; the download has it all]\x1b[0m\n", humanize.Bytes(uint64(skipped)))
	}
	written, s.partial = splitPartial(append(s.partial, written...))
	_, _ = s.terminal.Write(commandStrings().ReplaceAll(written, nil)) // it never fails

	if s.omitted > 0 {
		s.scrolled[0] = fmt.Sprintf(`<span class="term-fg2">[%d lines skipped; the download has them all]`, s.omitted+1)
	}
	var reachable []string
	if markup := s.terminal.AsHTML(); markup != "" {
		reachable = strings.Split(markup, "\n")
	}
	lines, same := slices.Concat(s.scrolled, reachable), 0
	for same < min(len(lines), len(s.shown)) && lines[same] == s.shown[same] {
		same++
	}
	next := frame{Drop: len(s.shown) - same, Lines: [][]run{}}
	for _, line := range lines[same:] {
		next.Lines = append(next.Lines, runsOf(line))
	}
	s.shown, s.scrolled, s.omitted = reachable, nil, 0
	return next
}

func splitPartial(data []byte) (whole, partial []byte) {
	for i := max(0, len(data)-utf8.UTFMax+1); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return data[:i], slices.Clone(data[i:])
		}
	}
	return data, nil
}

// runsOf turns the library's HTML back into text, so that the page never parses a log as markup.
// The library escapes every < in the text, so each one here opens a tag.
func runsOf(line string) []run {
	runs := []run{}
	for piece := range strings.SplitSeq(">"+line, "<") {
		tag, text, _ := strings.Cut(piece, ">")
		styles, styled := strings.CutPrefix(tag, `span class="`)
		if !styled {
			styles = ""
		}
		if text = strings.Map(dropControl, html.UnescapeString(strings.TrimPrefix(text, "&nbsp;"))); text != "" {
			runs = append(runs, run{text, strings.TrimSuffix(styles, `"`)})
		}
	}
	return runs
}

func dropControl(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return -1
	}
	return r
}
