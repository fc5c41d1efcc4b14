package spec

import (
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"handcar/spec/secret"
)

const (
	maxLabelValue = 1024
	maxNote       = 64 << 10
)

// CheckLabel refuses what cannot be a job's label.
func CheckLabel(key, value string) error {
	switch {
	case len(validation.IsQualifiedName(key)) > 0:
		return Invalid("%q cannot name a label; use up to 63 letters, digits and inner -, _ or dots, after an optional domain/", key)
	case strings.HasPrefix(key, notePrefix):
		return Invalid("%s has no effect as a label; move it to metadata.annotations", key)
	case len(value) > maxLabelValue || checkText(value) != nil || strings.ContainsFunc(value, unicode.IsControl):
		return Invalid("the value of label %q must be one line of text, up to %d bytes", key, maxLabelValue)
	case len(new(secret.Set).Find([]byte(value), secret.Certain)) > 0:
		return Invalid("the value of label %q holds a credential, and labels are stored and exported in clear; pass it with -e", key)
	}
	return nil
}

// CheckNote refuses what cannot be a job's note.
func CheckNote(text string) error {
	if len(text) > maxNote || checkText(text) != nil {
		return Invalid("a note must be UTF-8 text of up to 64 KiB")
	}
	return nil
}
