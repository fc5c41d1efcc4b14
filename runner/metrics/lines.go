package metrics

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"handcar/runner/metrics/source"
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
		value, isNumber := source.ParseNumber(string(after[:end]))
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

func parseAny(readings []reading, line []byte) ([]reading, error) {
	line = source.QuoteNotFinite(line)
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
		if number, ok := source.ParseNumber(text); ok {
			readings = append(readings, reading{[]byte(prefix + key), number})
		}
	}
	return readings
}
