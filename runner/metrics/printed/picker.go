// Package printed picks metrics out of a job's output, such as the 0.41 of loss=0.41.
//
// It never guesses. A name is taken bare where the output has it bare, and else with its one qualifier,
// as in "Average loss". Where it fits several series, or its last value cannot be read, Findings gives
// the reason and patterns that would choose.
package printed

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"handcar/runner/metrics/source"
	"handcar/store"
)

// Sink takes what is picked.
type Sink interface {
	// Add takes a point. run is empty, or the number of a run in Hydra's --multirun.
	Add(run, name string, point store.Point)
	// Drop takes back all of a metric's points.
	Drop(name string)
}

// Picker is safe for concurrent use.
type Picker struct {
	sink  Sink
	picks []*pick
	mutex sync.Mutex
	// run is the latest that Hydra has announced, and runs counts them.
	run  string
	runs int
	// others are the names that the output has given numbers, while some metric was still missing.
	others []other
}

// maxForms bounds the candidates that are kept of one name.
const maxForms = 6

// pick is one metric that is looked for. Its name, pattern and needle never change, and are read without the mutex.
type pick struct {
	name string
	// pattern is the user's own, if any. needle is in every line that can match.
	pattern *regexp.Regexp
	needle  []byte
	// rank is the lowest that has printed the metric. Ranks often all print it.
	rank       int
	candidates []*candidate
	choice
}

// choice is the form that a name is taken to stand for, and what has been read in that form.
type choice struct {
	chosen *candidate
	// last is the latest point of the chosen form, if hasLast. lastRun is its run, and runs counts those with points.
	last               store.Point
	hasLast, lastInBar bool
	lastRun, lastUnit  string
	runs               int
	// trouble is set while the latest value could not be read. unreadable counts such values outside bars.
	trouble    string
	unreadable int
}

// candidate is one form of a name, with a pattern that would pick it. It has two if it comes with two values.
type candidate struct {
	form
	patterns []string
	// units are those that its values have had. clash is set to two of them that may differ in scale.
	units, clash []unit
}

// New takes picks that spec has validated, each NAME or NAME=REGEX.
func New(picks []string, sink Sink) *Picker {
	p := &Picker{sink: sink}
	for _, text := range picks {
		name, expression, custom := strings.Cut(text, "=")
		next := &pick{name: name, needle: []byte(name), rank: math.MaxInt}
		if custom {
			next.pattern = regexp.MustCompile(expression)
			prefix, _ := next.pattern.LiteralPrefix()
			next.needle = []byte(prefix)
		}
		p.picks = append(p.picks, next)
	}
	return p
}

// Picks reports whether the metric is one that is looked for.
func (p *Picker) Picks(name string) bool {
	return slices.ContainsFunc(p.picks, func(each *pick) bool { return each.name == name })
}

// hydraRun returns the number in the line with which Hydra begins each run: "[HYDRA] \t#3 : lr=0.1".
func hydraRun(text []byte) (string, bool) {
	_, message, isHydra := bytes.Cut(text, []byte("[HYDRA]"))
	number, numbered := bytes.CutPrefix(skipSpaces(message), []byte("#"))
	rest := skip(number, isDigit)
	if !isHydra || !numbered || len(rest) == len(number) || !bytes.HasPrefix(rest, []byte(" :")) {
		return "", false
	}
	return string(number[:len(number)-len(rest)]), true
}

func (p *Picker) take(l line, rank int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if run, begins := hydraRun(l.text); begins {
		if run != p.run {
			p.run, p.runs = run, p.runs+1
		}
		return
	}
	missing := false
	for _, k := range p.picks {
		if rank <= k.rank && !p.look(k, l, rank) && k.isCutFrom(l) {
			k.trouble = troubleCut
		}
		missing = missing || len(k.candidates) == 0
	}
	if missing {
		p.noteOthers(l.text)
	}
}

// isCutFrom reports whether a line without the metric would have had it, were the terminal wider.
func (k *pick) isCutFrom(l line) bool {
	for rest := l.text; bytes.Contains(rest, []byte(ellipsis)); {
		var before []byte
		before, rest, _ = bytes.Cut(rest, []byte(ellipsis))
		if stump := before[bytes.LastIndexAny(before, " [(,")+1:]; len(stump) >= 3 && strings.HasPrefix(k.name, strings.TrimRight(string(stump), ":=")) {
			return true
		}
	}
	return l.cut && k.lastInBar
}

// look takes the line's value of one metric, and reports whether the line names it.
func (p *Picker) look(k *pick, l line, rank int) bool {
	if !bytes.Contains(l.text, k.needle) {
		return false
	}
	var found []sighting
	if k.pattern != nil {
		if match, matched := matchOf(l, k.pattern); matched {
			found = append(found, match)
		}
	} else {
		for s := range sightings(l, k.name) {
			// A name that ends its line may be a mere heading.
			if s.valueStart < len(l.text) || k.chosen != nil && k.chosen.form == s.form {
				found = append(found, s)
			}
			if len(found) == 4*maxForms {
				break
			}
		}
	}
	if len(found) == 0 {
		return false
	}
	if rank < k.rank {
		p.choose(k, nil) // a higher rank happened to print first
		k.rank, k.candidates = rank, nil
	}
	for i, s := range found {
		k.note(s, found[:i])
	}
	p.choose(k, k.best())
	if k.chosen != nil && k.chosen.clash != nil {
		p.dropPoints(k)
	} else if i := slices.IndexFunc(found, func(s sighting) bool { return k.chosen != nil && s.form == k.chosen.form }); i >= 0 {
		p.add(k, l, found[i])
	}
	return true
}

// note keeps the sighting's form among the candidates. earlier are the sightings before it on its line.
func (k *pick) note(s sighting, earlier []sighting) {
	i := slices.IndexFunc(k.candidates, func(c *candidate) bool { return c.form == s.form })
	if i < 0 && len(k.candidates) >= maxForms && s.form != (form{}) {
		return
	}
	if i < 0 {
		i, k.candidates = len(k.candidates), append(k.candidates, &candidate{form: s.form, patterns: []string{s.prefix() + `(\S+)`}})
	}
	c := k.candidates[i]
	if len(c.patterns) > 1 || c.clash != nil || s.trouble != "" {
		return
	}
	c.noteUnit(s.unit)
	if between := secondValue(s.rest); between != nil {
		// Columns are often padded inside their brackets.
		c.patterns = append(c.patterns, s.prefix()+`\S+?`+literal(bytes.TrimRight(between, " "))+` *(\S+)`)
	} else if slices.ContainsFunc(earlier, func(e sighting) bool {
		return e.form == s.form && e.trouble == "" && e.value != s.value && !math.IsNaN(s.value)
	}) {
		plain := literal(s.line[s.nameStart:s.valueStart]) + `(\S+)`
		c.patterns = []string{plain, ".*" + plain}
	}
}

// best returns the candidate that the name stands for, or nil if that cannot be told.
func (k *pick) best() *candidate {
	i := slices.IndexFunc(k.candidates, func(c *candidate) bool { return c.form == form{} || len(k.candidates) == 1 })
	if i < 0 || len(k.candidates[i].patterns) > 1 {
		return nil
	}
	return k.candidates[i]
}

func (p *Picker) choose(k *pick, c *candidate) {
	if c == k.chosen {
		return
	}
	p.dropPoints(k)
	k.choice = choice{chosen: c}
}

func (p *Picker) dropPoints(k *pick) {
	if k.hasLast {
		p.sink.Drop(k.name)
	}
	k.hasLast = false
}

func (p *Picker) add(k *pick, l line, s sighting) {
	if k.trouble = s.trouble; s.trouble != "" {
		if s.trouble != troubleCut {
			k.unreadable++
		}
		return
	}
	point := store.Point{Step: stepOf(l.text), Value: store.Value(s.value)}
	sameRun := k.hasLast && k.lastRun == p.run
	sameValue := math.Float64bits(s.value) == math.Float64bits(float64(k.last.Value))
	if !sameRun {
		k.runs++
	}
	if !l.redrawn || !sameRun || !sameValue || point.Step != source.NoStep && point.Step != k.last.Step {
		p.sink.Add(p.run, k.name, point)
	}
	k.last, k.hasLast, k.lastInBar, k.lastRun = point, true, l.redrawn || l.cut, p.run
	k.lastUnit = s.unit.forRecord()
}

// Finding is what has become of one metric so far.
type Finding struct {
	Name string
	// Seen is set once the output has had the name.
	Seen bool
	// Doubt says why the metric must not be ranked. It is Lasting unless the next value would dispel it.
	Doubt   string
	Lasting bool
	// Unit is what followed its last value, if that may be one.
	Unit string
	// Remark is what else the user should know.
	Remark string
}

// Findings returns one for each metric.
func (p *Picker) Findings() (findings []Finding) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, k := range p.picks {
		f := Finding{Name: k.name, Seen: len(k.candidates) > 0 || k.trouble != "", Unit: k.lastUnit}
		switch {
		case len(k.candidates) > 0 && k.chosen == nil:
			f.Doubt, f.Lasting = k.ambiguity(), true
		case k.chosen != nil && k.chosen.clash != nil:
			f.Doubt, f.Lasting = k.mixedUnits(), true
		case k.trouble == troubleCut:
			f.Doubt = fmt.Sprintf("the last value of %q %s; print it on a line of its own, or log it", k.name, k.trouble)
		case k.trouble != "":
			f.Doubt = fmt.Sprintf("the last value of %q in the output %s; print it plainly, or pick it with NAME=REGEX", k.name, k.trouble)
		case p.runs > 1 && k.runs == 1:
			f.Doubt = fmt.Sprintf("the job made %d runs, and its output does not show which of them printed %q", p.runs, k.name)
		case k.unreadable > 0:
			f.Remark = fmt.Sprintf("%d of the printed values of %q could not be read as a number", k.unreadable, k.name)
		case k.chosen != nil && k.chosen.word != "":
			f.Remark = fmt.Sprintf("the metric %q was picked from %q, the only form that it has in the output", k.name, k.chosen.label(k.name))
		}
		findings = append(findings, f)
	}
	return findings
}

func (k *pick) ambiguity() string {
	var labels, options []string
	for _, c := range k.candidates {
		label := fmt.Sprintf("%q", c.label(k.name))
		if len(c.patterns) > 1 {
			label = "two values after " + label
		}
		labels = append(labels, label)
		for _, pattern := range c.patterns {
			options = append(options, option(k.name, pattern))
		}
	}
	return fmt.Sprintf("%q fits more than one series in the output (%s); choose with %s", k.name, strings.Join(labels, ", "), strings.Join(options, " or "))
}

func option(name, pattern string) string {
	return "--metric '" + strings.ReplaceAll(name, "'", `'\''`) + "=" + pattern + "'"
}
