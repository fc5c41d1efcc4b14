package results

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// ParametersOf returns a job's parameters: its named arguments, over the hyperparameters that it logged,
// and those of its sweep that reached it in some other way.
func ParametersOf(job store.Job) map[string]string {
	parameters := make(map[string]string, len(job.Hyperparameters))
	for name, value := range job.Hyperparameters {
		parameters[spec.ArgumentKey(name)] = withoutOwnFolders(job, value)
	}
	for _, argument := range spec.ParseArguments(job.Command) {
		parameters[argument.Key] = "true"
		if len(argument.Values) > 0 {
			parameters[argument.Key] = strings.Join(argument.Values, " ")
		}
	}
	unnamed := map[string]string{}
	for variable, value := range job.Env {
		if name, carries := spec.ParameterOfVariable(variable); carries && !repeats(name, value, parameters) {
			unnamed[name] = value
		}
	}
	maps.Copy(parameters, unnamed)
	return parameters
}

// repeats reports whether a sweep's parameter is among these already, perhaps by a longer name, as with optim.lr={lr}.
func repeats(name, value string, parameters map[string]string) bool {
	for key, given := range parameters {
		plain := strings.ToLower(strings.ReplaceAll(key, ".", "_"))
		if plain == name || strings.HasSuffix(plain, "_"+name) && canonical(given) == canonical(value) {
			return true
		}
	}
	return false
}

// withoutOwnFolders words a path as a command would. Each job has folders of its own, so a logged
// output_dir would otherwise differ between any two jobs.
func withoutOwnFolders(job store.Job, value string) string {
	if !filepath.IsAbs(value) {
		return value
	}
	if rel, inside := files.Within(job.WorkDir, value); inside {
		return rel
	}
	if rel, inside := files.Within(filepath.Dir(job.OutputDir), value); inside {
		return filepath.Join("/workspace", rel)
	}
	return value
}

// ProjectOf returns the folder that the job's code came from.
func ProjectOf(job store.Job) string {
	var code struct{ Root string }
	_ = json.Unmarshal(job.Code, &code) // a job that others sent to a cluster has none
	return code.Root
}

// canonical spells alike the values that mean the same, such as 1e-3 and 0.001, or True and true.
func canonical(value string) string {
	// A long whole number, such as a seed, has more digits than a float keeps.
	if number, isNumber := parseNumber(value); isNumber && math.Abs(number) < 1e15 {
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	if lower := strings.ToLower(value); lower == "true" || lower == "false" {
		return lower
	}
	return value
}

func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && !math.IsNaN(number)
}

// compareValues puts numbers in their order, before other text in its own.
func compareValues(a, b string) int {
	first, firstIsNumber := parseNumber(a)
	second, secondIsNumber := parseNumber(b)
	switch {
	case firstIsNumber && secondIsNumber:
		return cmp.Compare(first, second)
	case firstIsNumber:
		return -1
	case secondIsNumber:
		return 1
	}
	return cmp.Compare(a, b)
}

// Differing names, in order, the parameters that the rows do not all have alike. It compares only rows that have any.
func Differing(rows []Row) []string {
	first, counts, differs, compared := map[string]string{}, map[string]int{}, map[string]bool{}, 0
	for _, row := range rows {
		if len(row.Parameters) > 0 {
			compared++
		}
		for name, value := range row.Parameters {
			if counts[name]++; counts[name] == 1 {
				first[name] = value
			}
			differs[name] = differs[name] || value != first[name] && canonical(value) != canonical(first[name])
		}
	}
	names := []string{}
	for name, count := range counts {
		// Beside jobs that have no parameters at all, the one that has some differs in each.
		if differs[name] || count < compared || compared == 1 && len(rows) > 1 {
			names = append(names, name)
		}
	}
	// Those that most rows have come first, since a narrow table shows only the first few.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return names
}
