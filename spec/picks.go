package spec

import "strings"

// CheckPicks checks metrics that are to be picked from a job's output, each NAME or NAME=REGEX.
func CheckPicks(picks []string) error {
	if _, err := parseMetrics(strings.Join(picks, "\n")); err != nil {
		return Invalid("%v", err)
	}
	for _, pick := range picks {
		if len(lines(pick)) != 1 {
			return Invalid("%q is not NAME or NAME=REGEX", pick)
		}
	}
	return nil
}
