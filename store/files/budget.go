package files

import (
	"cmp"
	"slices"
)

// Fit marks the files that are over a budget which all the lists share. It goes to the smallest files first.
// A Source counts once, as when a dataset lies in the project. It returns what is left of the budget.
func Fit(budget int64, lists ...[]Found) (left int64) {
	var all []*Found
	var total int64
	for _, list := range lists {
		for i := range list {
			list[i].OverBudget = false
			all, total = append(all, &list[i]), total+list[i].Info.Size()
		}
	}
	if total <= budget {
		return budget - total
	}
	slices.SortStableFunc(all, func(a, b *Found) int { return cmp.Compare(a.Info.Size(), b.Info.Size()) })
	counted := map[string]bool{}
	for _, file := range all {
		if counted[file.Source] {
			continue
		}
		if file.OverBudget = file.Info.Size() > budget; !file.OverBudget {
			budget, counted[file.Source] = budget-file.Info.Size(), file.Source != ""
		}
	}
	return budget
}

// OverBudget fingerprints the files that Fit has marked.
func OverBudget(found []Found) (references []Reference) {
	for _, file := range found {
		if file.OverBudget {
			stamp := StampOf(file.Info)
			references = append(references, Reference{Path: file.Path, Source: file.Source, Size: stamp.Size, Modified: stamp.Modified, Changed: stamp.Changed})
		}
	}
	return references
}
