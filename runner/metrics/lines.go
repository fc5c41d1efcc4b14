package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

// parseLine appends the numbers in a JSON object. Those of a nested one are named as in eval/loss.
// The names may point into the line.
func parseLine(readings []reading, line []byte) ([]reading, error) {
	if plain, ok := parsePlain(readings, line); ok {
		return plain, nil
	}
	return parseAny(readings, line)
}

// parsePlain takes only the usual line, a flat object of numbers, at a twentieth of parseAny's cost.
func parsePlain(readings []reading, line []byte) ([]reading, bool) {
	rest, opened := bytes.CutPrefix(line, []byte("{"))
	for opened {
		rest, opened = bytes.CutPrefix(skipSpaces(rest), []byte(`"`))
		end := 0
		for end < len(rest) && rest[end] >= ' ' && rest[end] <= '~' && rest[end] != '"' && rest[end] != '\\' {
			end++
		}
		name := rest[:end]
		after, named := bytes.CutPrefix(rest[end:], []byte(`":`))
		after = skipSpaces(after)
		end = 0
		for end < len(after) && (isDigit(after[end]) || after[end] == '.' || after[end] == '-' || after[end] == '+' || after[end] == 'e') {
			end++
		}
		value, isNumber := parseNumber(string(after[:end]))
		if !opened || !named || !isNumber {
			break
		}
		if readings = append(readings, reading{name, value}); string(after[end:]) == "}" {
			return readings, true
		}
		rest, opened = bytes.CutPrefix(after[end:], []byte(","))
	}
	return nil, false
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func skipSpaces(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// notFinite finds what Python's json module writes for values that JSON lacks, and strings, to pass over them.
var notFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`) })

func parseAny(readings []reading, line []byte) ([]reading, error) {
	if bytes.Contains(line, []byte("NaN")) || bytes.Contains(line, []byte("Infinity")) {
		line = notFinite().ReplaceAllFunc(line, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return strconv.AppendQuote(nil, string(token))
		})
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil || decoder.InputOffset() != int64(len(line)) {
		return readings, errors.New("is not one JSON object")
	}
	if found := flatten(readings, "", object); len(found) > len(readings) {
		return found, nil
	}
	return readings, errors.New("holds no number")
}

func flatten(readings []reading, prefix string, object map[string]any) []reading {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		text, _ := object[key].(string)
		switch value := object[key].(type) {
		case json.Number:
			text = value.String()
		case map[string]any:
			if len(prefix) <= maxNameLength {
				readings = flatten(readings, prefix+key+"/", value)
			}
		}
		if number, ok := parseNumber(text); ok {
			readings = append(readings, reading{[]byte(prefix + key), number})
		}
	}
	return readings
}

// parseNumber takes a number too large to hold as infinite.
func parseNumber(text string) (float64, bool) {
	if text == "-nan" { // as C prints it
		text = "nan"
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}
