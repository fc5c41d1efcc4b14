package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// pane applies frames as the page does.
type pane [][]run

func (p *pane) apply(next frame) { *p = append((*p)[:len(*p)-next.Drop], next.Lines...) }

func (p pane) texts() (lines []string) {
	for _, runs := range p {
		var line strings.Builder
		for _, run := range runs {
			line.WriteString(run.Text)
		}
		lines = append(lines, line.String())
	}
	return lines
}

func play(t require.TestingT, writes ...string) (shown pane) {
	screen, err := newScreen(10_000)
	require.NoError(t, err)
	for _, written := range writes {
		shown.apply(screen.draw([]byte(written), 0))
	}
	return shown
}

func TestALogIsShownAsATerminalLeavesIt(t *testing.T) {
	for log, want := range map[string][]string{
		" 10%|#  |\r 50%|## |\r100%|###|\ndone\n":                  {"100%|###|", "done"},
		"outer 1\n\rinner 1\x1b[A\router 2\n\rinner 2\x1b[A":       {"outer 2", "inner 2"},
		"a long line\r\x1b[Kshort\r\n\r\nlast":                     {"short", "", "last"},
		"<script>alert(1)</script> &amp; &nbsp;":                   {"<script>alert(1)</script> &amp; &nbsp;"},
		"\x1b]8;;javascript:alert(1)\x1b\\link\x1b]8;;\x1b\\":      {"link"},
		"\x1b]1338;url=http://site.example/a.png\anext":            {"next"},
		"\x1b]0;a title without an end\nkept":                      {"", "kept"},
		"bad \xff byte\a\x00":                                      {"bad \ufffd byte"},
		strings.Repeat("=", 300) + "\r" + strings.Repeat("#", 300): {strings.Repeat("#", 300)},
	} {
		assert.Equal(t, want, play(t, log).texts(), "%q", log)
	}
	assert.Equal(t, pane{{{"a", "term-fg31 term-fg1"}, {" b ", ""}, {"c", "term-fgx208"}}}, play(t, "\x1b[1;31ma\x1b[0m b \x1b[38;5;208mc"))
}

func TestALogLooksTheSameWhereverItsReadsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := []string{"text", "█", "日本", "\n", "\r", "\x1b[32m", "\x1b[0m", "\x1b[A", "\x1b[K", "<b>", strings.Repeat("line\n", 60)}
		log := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12).Draw(t, "pieces"), "")
		a := rapid.IntRange(0, len(log)).Draw(t, "a")
		b := rapid.IntRange(a, len(log)).Draw(t, "b")
		assert.Equal(t, play(t, log).texts(), play(t, log[:a], log[a:b], log[b:]).texts())
	})
}

func TestAnyBytesCanBeShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := strings.Split("\x1b|\x1b[|]|_|(|;|0|2|999|38;5;|A|B|C|D|G|H|J|K|M|m|7|8|\b|\r|\n|\xff|<|"+strings.Repeat("x", screenColumns), "|")
		log := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 60).Draw(t, "pieces"), "")
		for _, runs := range play(t, log) {
			for _, run := range runs {
				require.NotContains(t, run.Text, "\x1b")
				require.Empty(t, strings.Trim(run.Styles, "term-fgbix0123456789 "))
			}
		}
	})
}

func TestARedrawnBarSendsOnlyItsOwnLine(t *testing.T) {
	screen, err := newScreen(1000)
	require.NoError(t, err)
	screen.draw([]byte(strings.Repeat("earlier\n", 300)+"1%"), 0)
	assert.Equal(t, frame{Drop: 1, Lines: [][]run{{{Text: "2%"}}}}, screen.draw([]byte("\r2%"), 0))
}

func TestAHugeLogStartsAtItsTailAndDownloadsWhole(t *testing.T) {
	s := newSite(t)
	var log strings.Builder
	for i := range 50_000 {
		fmt.Fprintln(&log, "line", i)
	}
	s.write(s.store.Home.Job(s.add("a").ID).Log("node-0"), log.String())
	var shown pane
	for line := range strings.Lines(s.send(http.MethodGet, "/api/jobs/default/a/log?tail=200").body) {
		var next frame
		require.NoError(t, json.Unmarshal([]byte(line), &next))
		shown.apply(next)
	}
	require.Len(t, shown, 200)
	assert.Equal(t, "line 49999", shown.texts()[199])
	assert.Equal(t, log.String(), s.send(http.MethodGet, "/api/jobs/default/a/log/raw?step=node-0").body)
}

func TestAFloodIsSkippedAndSaidToBe(t *testing.T) {
	unread := backlog{limit: backlogLimit}
	for range 5 * backlogLimit / 1000 {
		fmt.Fprint(&unread, strings.Repeat("x", 1000))
		require.LessOrEqual(t, len(unread.data), 2*backlogLimit)
	}
	fmt.Fprint(&unread, "end")
	kept, skipped := unread.take()
	assert.Equal(t, 5*backlogLimit/1000*1000+3, len(kept)+skipped)

	screen, err := newScreen(10)
	require.NoError(t, err)
	assert.Equal(t, []string{"", "[17 MB skipped; the download has it all]", "xend"}, pane(screen.draw(kept[backlogLimit-4:], skipped).Lines).texts())

	screen, err = newScreen(10)
	require.NoError(t, err)
	burst := pane(screen.draw([]byte(strings.Repeat("line\n", 500)), 0).Lines).texts()
	assert.Len(t, burst, 10+screenLines)
	assert.Equal(t, "[391 lines skipped; the download has them all]", burst[0])
}
