package commands

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// isSheet reports whether the format is a whole table for another program, with exact values and no cut cells.
func (f format) isSheet() bool { return f == formatCSV || f == formatMarkdown }

// printSheet prints a table whose first row is its header.
func (s *streams) printSheet(as format, t *table) error {
	if as == formatMarkdown {
		t.writeMarkdown(s.out)
		return nil
	}
	out := csv.NewWriter(s.out)
	for _, row := range t.rows {
		for i, cell := range row {
			row[i] = cellText(cell)
		}
	}
	return out.WriteAll(t.rows)
}

func (t *table) writeMarkdown(out io.Writer) {
	for i, row := range t.rows {
		for _, cell := range row {
			fmt.Fprintf(out, "| %s ", markdownText(cell))
		}
		if fmt.Fprintln(out, "|"); i == 0 {
			fmt.Fprintln(out, strings.Repeat("|---", len(row))+"|")
		}
	}
}

// markdownText escapes what could end a cell or begin markup. An underscore inside a word begins none.
func markdownText(text string) string {
	var escaped strings.Builder
	runes := []rune(text)
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	for i, r := range runes {
		if strings.ContainsRune("\\|`*[]<>&~$", r) || r == '_' && (!inWord(i-1) || !inWord(i+1)) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// cellText keeps a spreadsheet from running text that begins like a formula. A negative number stays one.
func cellText(text string) string {
	number, err := strconv.ParseFloat(text, 64)
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@\t\r") == 0 && (err != nil || math.IsInf(number, 0)) {
		return "'" + text
	}
	return text
}
