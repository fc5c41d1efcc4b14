package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// MaxNesting is how deep nested settings are taken apart.
const MaxNesting = 8

// JSONHyperparameters passes on a JSON value under name, or each value inside an object under its own dotted name.
func JSONHyperparameters(to Sink, run Run, name string, value []byte) {
	var object map[string]json.RawMessage
	if strings.Count(name, ".") < MaxNesting && json.Unmarshal(QuoteNotFinite(value), &object) == nil && len(object) > 0 {
		for key, inner := range object {
			JSONHyperparameters(to, run, strings.TrimPrefix(name+"."+key, "."), inner)
		}
		return
	}
	text := strings.Join(strings.Fields(string(value)), " ")
	_ = json.Unmarshal(value, &text) // only a string changes it
	to.Hyperparameter(run, name, text)
}

// notFinite finds what Python's json module writes for values that JSON lacks, and strings, to pass over them.
var notFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`) })

// QuoteNotFinite makes JSON of what Python writes, by putting a bare NaN or Infinity in quotes.
func QuoteNotFinite(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	return notFinite().ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return strconv.AppendQuote(nil, string(token))
	})
}

// ParseNumber reads a number as programs print it. One too large to hold is infinite.
func ParseNumber(text string) (float64, bool) {
	if text == "-nan" { // as C prints it
		text = "nan"
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}
