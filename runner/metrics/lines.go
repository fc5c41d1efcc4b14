package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"sync"

	"handcar/store"
)

// splitter cuts a stream into lines, in bounded memory.
type splitter struct {
	// endings holds the bytes that end a line.
	endings string
	// emit gets each line with its ending. Of a line past the limit, it gets only the start.
	emit    func(line []byte)
	partial []byte
}

func (s *splitter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, s.endings) + 1
		if end == 0 {
			s.keep(rest)
			break
		}
		if len(s.partial) == 0 {
			s.emit(rest[:end])
		} else {
			s.keep(rest[:end])
			s.Flush()
		}
		rest = rest[end:]
	}
	return len(data), nil
}

func (s *splitter) keep(data []byte) {
	s.partial = append(s.partial, data[:min(len(data), maxLineLength-len(s.partial))]...)
}

// Flush takes a last line that has no ending.
func (s *splitter) Flush() {
	if len(s.partial) > 0 {
		s.emit(s.partial)
		s.partial = s.partial[:0]
	}
}

// Lines is a writer that reads metrics from what it is given.
type Lines interface {
	io.Writer
	Flush()
}

// JSONLines returns a writer for lines such as {"step": 3, "loss": 0.41}.
func (c *Collector) JSONLines() Lines {
	number := 0
	return &splitter{endings: "\n", emit: func(line []byte) {
		number++
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
			return
		}
		values, err := parseLine(line)
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if err != nil {
			c.reject(fmt.Sprintf("line %d of $HANDCAR_METRICS, %.60q, %v", number, line, err))
			return
		}
		c.addAll(values, "step")
	}}
}

// addAll records values that were reported together; the one named stepName is their step. It needs the mutex.
func (c *Collector) addAll(values map[string]float64, stepName string) {
	point := store.Point{Step: noStep, Time: store.Now()}
	if step, given := values[stepName]; given && math.Abs(step) < 1<<62 {
		point.Step = int64(step)
		delete(values, stepName)
	}
	if percent, given := values["progress"]; given && percent >= 0 && percent <= 100 {
		c.report.Progress, c.fresh = new(int(percent)), true
		delete(values, "progress")
	}
	for name, value := range values {
		point.Value = store.Value(value)
		c.add(name, point)
	}
}

// notFinite finds what Python's json module writes for values that JSON lacks, and strings, to pass over them.
var notFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`) })

// parseLine returns the numbers in a JSON object. Those of a nested one are named as in eval/loss.
func parseLine(line []byte) (map[string]float64, error) {
	if bytes.Contains(line, []byte("NaN")) || bytes.Contains(line, []byte("Infinity")) {
		line = notFinite().ReplaceAllFunc(line, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return strconv.AppendQuote(nil, string(token))
		})
	}
	var object map[string]any
	if err := json.Unmarshal(line, &object); err != nil {
		return nil, errors.New("is not a JSON object")
	}
	values := make(map[string]float64, len(object))
	if flatten(values, "", object); len(values) == 0 {
		return nil, errors.New("holds no number")
	}
	return values, nil
}

func flatten(values map[string]float64, prefix string, object map[string]any) {
	for key, value := range object {
		switch value := value.(type) {
		case float64:
			values[prefix+key] = value
		case string:
			if number, ok := parseNumber(value); ok {
				values[prefix+key] = number
			}
		case map[string]any:
			flatten(values, prefix+key+"/", value)
		}
	}
}

// parseNumber takes a number too large to hold as infinite.
func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}
