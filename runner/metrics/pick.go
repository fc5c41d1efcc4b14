package metrics

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/acarl005/stripansi"

	"handcar/store"
)

// The text around a name and its value, as in loss=0.41, loss: 4.1e-1, 'loss': '0.41' or loss=tensor(0.41).
const (
	beforeName = `(?:^|[^\w/.@-])`
	afterName  = `['"]?\s*[=:]\s*(?:['"]|[\w.]+\()?`
	number     = `([-+]?(?:(?:\d{1,3}(?:,\d{3})+\b|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf(?:inity)?)\b)`
)

var stepPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(beforeName + `(?i:(?:global_)?step|iter(?:ation)?)['"]?\s*[=:]?\s*(\d{1,18})\b`)
})

// picker finds one metric in lines of output.
type picker struct {
	name    string
	pattern *regexp.Regexp
	// needle is in every line that can match, which spares most lines the pattern.
	needle []byte
	// source is the lowest-placed process that has printed the metric. Ranks often all print it.
	source int
	// redrawn is set when the last value came from a line that a progress bar will write over.
	redrawn bool
}

// newPicker takes what spec has validated.
func newPicker(pick string) *picker {
	name, expression, custom := strings.Cut(pick, "=")
	p := &picker{name: name, needle: []byte(name), source: math.MaxInt}
	if !custom {
		expression = beforeName + regexp.QuoteMeta(name) + afterName + number
	}
	if p.pattern = regexp.MustCompile(expression); custom {
		prefix, _ := p.pattern.LiteralPrefix()
		p.needle = []byte(prefix)
	}
	return p
}

type discard struct{ io.Writer }

func (discard) Flush() {}

// Scanner returns a writer for the output of the job's process at this place, from 0.
func (c *Collector) Scanner(place int) Lines {
	if len(c.pickers) == 0 {
		return discard{io.Discard}
	}
	return &splitter{endings: "\r\n", emit: func(line []byte) {
		if bytes.IndexByte(line, '\x1b') >= 0 {
			line = []byte(stripansi.Strip(string(line)))
		}
		for _, p := range c.pickers {
			if bytes.Contains(line, p.needle) {
				c.pick(p, line, place)
			}
		}
	}}
}

func (c *Collector) pick(p *picker, line []byte, place int) {
	match := p.pattern.FindSubmatch(bytes.TrimRight(line, "\r\n"))
	if match == nil {
		return
	}
	// A pattern such as (\S+) also takes the punctuation after the number.
	value, ok := parseNumber(strings.ReplaceAll(strings.Trim(string(match[1]), `,;:%'"()[]{}|`), ",", ""))
	point := store.Point{Step: noStep, Value: store.Value(value), Time: store.Now()}
	if step := stepPattern().FindSubmatch(line); step != nil {
		point.Step, _ = strconv.ParseInt(string(step[1]), 10, 64) // the pattern admits only what fits
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !ok {
		c.reject(fmt.Sprintf("the pattern of %s matched %.40q, which is not a number", p.name, match[1]))
		return
	}
	if place > p.source {
		return
	}
	s := c.series[p.name]
	repeated := p.redrawn && s != nil && s.last.Value == point.Value && (point.Step == noStep || point.Step == s.last.Step)
	if p.source, p.redrawn = place, bytes.HasSuffix(line, []byte("\r")); !repeated {
		c.add(p.name, point)
	}
}
