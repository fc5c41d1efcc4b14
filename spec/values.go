package spec

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
)

const maxSeconds = 10 * 365 * 24 * 60 * 60

// checkText refuses what a process or the record could not hold unchanged.
func checkText(s string) error {
	if !utf8.ValidString(s) || strings.ContainsRune(s, 0) {
		return errors.New("the value holds a NUL or bytes that are not UTF-8; pass such data in a file")
	}
	return nil
}

func wholeNumber(lowest, highest int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < lowest || n > highest {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, lowest, highest)
		}
		return n, nil
	}
}

// ParseDuration takes Go's form, a number of seconds, or a number of days such as 2d.
func ParseDuration(s string) (time.Duration, error) {
	text, scale := s, time.Duration(1)
	if days, ok := strings.CutSuffix(s, "d"); ok && isDecimal(days) {
		text, scale = days+"h", 24
	} else if isDecimal(s) {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > maxSeconds*time.Second/scale {
		return 0, fmt.Errorf("%q is not a time of up to ten years, such as 30s, 90m, 1h30m or 2d", s)
	}
	return d * scale, nil
}

func isDecimal(s string) bool { return s != "" && strings.Trim(s, "0123456789.") == "" }

func parseQuantity(s string) (resource.Quantity, error) {
	// Kubernetes' parser takes time in proportion to the exponent's value.
	if _, exponent, _ := strings.Cut(strings.ToLower(s), "e"); len(s) <= 32 && len(exponent) <= len("+18") {
		if q, err := resource.ParseQuantity(s); err == nil && strings.ContainsAny(s, "0123456789") {
			return q, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 2, 0.5, 500m, 512Mi or 2G", s)
}

// parseMemory also takes the units that people type: 2GB, 2gb, 512MiB. A lone m keeps Kubernetes'
// meaning, thousandths of a byte, for readAmounts to refuse.
func parseMemory(s string) (resource.Quantity, error) {
	number := strings.TrimRightFunc(s, unicode.IsLetter)
	unit := s[len(number):]
	if unit != "m" {
		unit = strings.Replace(strings.TrimSuffix(strings.ToUpper(unit), "B"), "I", "i", 1)
	}
	if unit == "K" {
		unit = "k"
	}
	q, err := parseQuantity(strings.TrimSpace(number) + unit)
	if err != nil {
		return q, fmt.Errorf("%q is not an amount of memory such as 512Mi, 2G or 2GB", s)
	}
	return q, nil
}

// ParseMemory reads an amount of memory as --memory does, in bytes.
func ParseMemory(s string) (int64, error) {
	q, err := parseMemory(s)
	if err == nil && (q.Sign() < 0 || strings.HasSuffix(s, "m")) {
		err = fmt.Errorf("%q is not an amount of memory such as 512Mi, 2G or 2GB", s)
	}
	return q.Value(), err
}

// ParseMilliCPU reads a number of CPUs as --cpus does, in thousandths.
func ParseMilliCPU(s string) (int64, error) {
	q, err := parseQuantity(s)
	if err == nil && (q.Sign() < 0 || q.Value() > 1<<20) {
		err = fmt.Errorf("%q is not a number of CPUs", s)
	}
	return q.MilliValue(), err
}

// splitWords splits by a POSIX shell's rules for quotes and backslashes, and expands nothing.
func splitWords(s string) ([]string, error) {
	var words []string
	var word []byte // nil between words
	var quote byte
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\$`\n", s[i+1]) >= 0):
			if i++; s[i] != '\n' {
				word = append(word, s[i])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, word = c, append(word, 0)[:len(word)] // an empty pair of quotes is a word too
		case quote == 0 && (c == ' ' || c == '\t' || c == '\n'):
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		default:
			word = append(word, c)
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c quote is never closed in %q", quote, s)
	}
	if word != nil {
		words = append(words, string(word))
	}
	return words, nil
}
