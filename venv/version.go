package venv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// release returns the leading numbers of a version: 3.13.0rc1 gives 3, 13, 0.
func release(version string) (numbers []int) {
	end := strings.IndexFunc(version+"x", func(r rune) bool { return r != '.' && (r < '0' || r > '9') })
	for part := range strings.SplitSeq(version[:end], ".") {
		if number, err := strconv.Atoi(part); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// minorOf shortens 3.12.1 to 3.12.
func minorOf(version string) string {
	numbers := append(release(version), 0, 0)
	return fmt.Sprintf("%d.%d", numbers[0], numbers[1])
}

// clause is one comparison of a Python version specifier.
type clause struct {
	operator string
	numbers  []int
	prefix   bool
}

// specifier is a range of Python versions. The empty one allows all.
type specifier []clause

// parseSpecifier reads requires-python, or a bare version, which stands for all that begin with it.
func parseSpecifier(text string) (clauses specifier, err error) {
	for part := range strings.SplitSeq(strings.ReplaceAll(text, " ", ""), ",") {
		if part == "" {
			continue
		}
		version := strings.TrimLeft(part, "<>=!~")
		next := clause{part[:len(part)-len(version)], release(version), strings.HasSuffix(version, ".*")}
		if next.numbers == nil || !slices.Contains([]string{"", "==", "===", "!=", "~=", "<", "<=", ">", ">="}, next.operator) {
			return nil, fmt.Errorf("%q is not a version or a comparison such as >=3.10", part)
		}
		if next.operator == "" {
			next.operator, next.prefix = "==", true
		}
		clauses = append(clauses, next)
	}
	return clauses, nil
}

func (s specifier) allows(version string) bool {
	have := append(release(version), 0, 0, 0)[:3]
	return !slices.ContainsFunc(s, func(c clause) bool { return !c.allows(have) })
}

func (c clause) allows(have []int) bool {
	want := append(slices.Clone(c.numbers), 0, 0)[:3]
	order := slices.Compare(have, want)
	begins := func(length int) bool { return slices.Equal(have[:min(length, 3)], want[:min(length, 3)]) }
	equal := order == 0 || c.prefix && begins(len(c.numbers))
	switch c.operator {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "~=":
		return order >= 0 && begins(len(c.numbers)-1)
	case "!=":
		return !equal
	}
	return equal
}
