package declaration

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
)

// PoetryExporter is a Python program. Its argument is a PoetryQuestion and its output a Set, both
// as JSON. It needs PoetryRelease, which needs PoetryPython.
//
//go:embed poetry_export.py
var PoetryExporter string

// PoetryPython is the range of Pythons that Poetry runs on.
const PoetryPython = ">=3.10"

// PoetryRelease reads the files of Poetry 1 too.
const PoetryRelease = "poetry>=2.2,<3"

// PoetryQuestion says what to export.
type PoetryQuestion struct {
	Dir    string `json:"dir"`
	Python string `json:"python"`
	// ForLinux asks for the packages of a cluster's nodes, not of this machine.
	ForLinux bool     `json:"forLinux"`
	Extras   []string `json:"extras"`
	Groups   []string `json:"groups"`
}

// PoetryPythonRange writes Poetry's python = "^3.10" as a requires-python. That cannot say "or", so
// alternatives give no range; the exporter checks the chosen Python against them.
func PoetryPythonRange(text string) string {
	if strings.Contains(text, "|") {
		return ""
	}
	var clauses []string
	var operator string
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		version := strings.TrimLeft(word, "<>=!~^")
		if operator += strings.TrimSuffix(word, version); version == "" {
			continue
		}
		numbers := strings.Split(version, ".")
		major, _ := strconv.Atoi(numbers[0]) // a malformed version is reported with the range
		switch {
		case version == "*":
		case operator == "~" && len(numbers) > 1:
			clauses = append(clauses, fmt.Sprintf(">=%s,==%d.%s.*", version, major, numbers[1]))
		case operator == "^" || operator == "~":
			clauses = append(clauses, fmt.Sprintf(">=%s,<%d", version, major+1))
		default:
			clauses = append(clauses, operator+version)
		}
		operator = ""
	}
	return strings.Join(clauses, ",")
}
