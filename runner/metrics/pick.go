package metrics

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/acarl005/stripansi"

	"handcar/store"
)

// numberPattern takes a number, perhaps with commas between thousands. A decimal comma is taken too,
// so that 0,41 is refused and not read as 0.
const numberPattern = `[-+]?(?:\d+(?:,\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf(?:inity)?)\b`

var (
	// valuePattern is what follows a name, as in loss=0.41, loss: 4.1e-1, 'loss': '0.41' or loss=tensor(0.41).
	valuePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^['"]?\s*[=:]\s*(?:['"]|[a-zA-Z][\w.]*\(\[?)?(` + numberPattern + `)`)
	})
	thousandsPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?$`) })
)

// picker finds one metric in lines of output.
type picker struct {
	name []byte
	// pattern is the user's own, if any, and needle is then in every line that can match it.
	pattern *regexp.Regexp
	needle  []byte
	// place is that of the lowest-placed process that has printed the metric. Ranks often all print it.
	place int
	// redrawn is set when the last value came from a line that a progress bar will write over.
	redrawn bool
}

// newPicker takes what spec has validated.
func newPicker(pick string) *picker {
	name, expression, custom := strings.Cut(pick, "=")
	p := &picker{name: []byte(name), place: math.MaxInt}
	if custom {
		p.pattern = regexp.MustCompile(expression)
		prefix, _ := p.pattern.LiteralPrefix()
		p.needle = []byte(prefix)
	}
	return p
}

// find returns the text of the metric's first value in the line, or nil.
func (p *picker) find(line []byte) []byte {
	if p.pattern == nil {
		return afterWord(line, p.name, func(rest []byte) []byte { return group(valuePattern(), rest) })
	}
	if !bytes.Contains(line, p.needle) {
		return nil
	}
	return group(p.pattern, line)
}

func group(pattern *regexp.Regexp, text []byte) []byte {
	if match := pattern.FindSubmatch(text); match != nil {
		return match[1]
	}
	return nil
}

// afterWord tries take on what follows each place where word begins a name: not the end of val_loss or train/loss.
func afterWord(line, word []byte, take func(rest []byte) []byte) []byte {
	for from := 0; ; from++ {
		i := bytes.Index(line[from:], word)
		if i < 0 {
			return nil
		}
		if from += i; from > 0 && isInName(line[from-1]) {
			continue
		}
		if found := take(line[from+len(word):]); found != nil {
			return found
		}
	}
}

func isInName(b byte) bool {
	return isDigit(b) || b|0x20 >= 'a' && b|0x20 <= 'z' || strings.IndexByte("_/.@-", b) >= 0
}

const decimalDigits = "0123456789"

func isThousandsGroup(text []byte) bool {
	group, found := bytes.CutPrefix(text, []byte(","))
	after := bytes.TrimLeft(group, decimalDigits)
	return found && len(group)-len(after) == 3 && !bytes.HasPrefix(after, []byte("."))
}

// stepOf finds such as step=3, Step 3/100, step 1,000 or 'global_step': 3.
func stepOf(line []byte) int64 {
	for _, word := range [...]string{"step", "Step", "global_step", "iter", "Iter", "iteration", "Iteration"} {
		digits := afterWord(line, []byte(word), func(rest []byte) []byte {
			rest = bytes.TrimLeft(rest, `'"=: `)
			after := bytes.TrimLeft(rest, decimalDigits)
			for len(after) < len(rest) && isThousandsGroup(after) {
				after = after[len(",000"):]
			}
			if len(after) == len(rest) || len(after) > 0 && after[0] != '/' && isInName(after[0]) {
				return nil
			}
			return rest[:len(rest)-len(after)]
		})
		if digits != nil {
			if step, err := strconv.ParseInt(strings.ReplaceAll(string(digits), ",", ""), 10, 62); err == nil {
				return step
			}
		}
	}
	return noStep
}

// parsePrinted passes over the punctuation that a pattern such as (\S+) takes along.
func parsePrinted(text []byte) (float64, bool) {
	const punctuation = ` ,;:%'"()[]{}|`
	text = bytes.TrimRight(bytes.TrimLeft(text, punctuation), punctuation+".")
	if bytes.IndexByte(text, ',') >= 0 && thousandsPattern().Match(text) {
		text = bytes.ReplaceAll(text, []byte(","), nil)
	}
	return parseNumber(string(text))
}

// Scanner picks metrics out of one process's output, in bounded memory.
type Scanner struct {
	collector *Collector
	place     int
	partial   []byte
}

// Scanner returns a writer for the output of the job's process at this place, from 0.
func (c *Collector) Scanner(place int) *Scanner { return &Scanner{collector: c, place: place} }

// Write never fails. Of a line past the limit, only the start is looked at.
func (s *Scanner) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && len(s.collector.pickers) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		if s.partial = append(s.partial, rest[:min(end, maxLineLength-len(s.partial))]...); end == len(rest) {
			break
		}
		s.scan(rest[end] == '\r' && !bytes.HasPrefix(rest[end:], []byte("\r\n")))
		rest = rest[end+1:]
	}
	return len(data), nil
}

// Flush takes a last line that has no ending.
func (s *Scanner) Flush() { s.scan(false) }

func (s *Scanner) scan(redrawn bool) {
	line := s.partial
	if s.partial = s.partial[:0]; len(line) == 0 {
		return
	}
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = []byte(stripansi.Strip(string(line)))
	}
	for _, p := range s.collector.pickers {
		if text := p.find(line); text != nil {
			s.collector.takePrinted(p, text, stepOf(line), s.place, redrawn)
		}
	}
}

func (c *Collector) takePrinted(p *picker, text []byte, step int64, place int, redrawn bool) {
	value, ok := parsePrinted(text)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !ok {
		c.reject("what the output gave for %s is not a number", p.name)
		return
	}
	first, s := c.series[string(p.name)] == nil, c.seriesOf(p.name)
	if s == nil || place > p.place || s.reported {
		return
	}
	switch {
	case first:
		s.printedFor = p
	case place < p.place && s.printedFor == p: // a higher rank happened to print first
		*s, p.redrawn = series{printedFor: p, replaces: true}, false
	}
	point := store.Point{Step: step, Value: store.Value(value), Time: store.Now()}
	repeated := p.redrawn && s.last.Value == point.Value && (step == noStep || step == s.last.Step)
	if p.place, p.redrawn = place, redrawn; !repeated {
		c.add(s, point)
	}
}
