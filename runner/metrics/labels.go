package metrics

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"handcar/store"
	"handcar/store/files"
)

// maxLabelLength keeps a run's part of a name readable.
const maxLabelLength = 100

// runLabels names runs by the parts of their paths that differ, such as train and validation. Runs of
// several loggers also get the logger's name, and runs that are still alike get numbers.
func runLabels(job store.Job, all []*series) []string {
	labels, bySource := make([]string, len(all)), map[string][]int{}
	for i, s := range all {
		bySource[s.from] = append(bySource[s.from], i)
	}
	for from, members := range bySource {
		paths := make([][]string, len(members))
		for i, member := range members {
			paths[i] = strings.Split(shortPath(job, all[member].run.Path), "/")
		}
		for i, label := range distinctParts(paths) {
			switch {
			case len(bySource) > 1 && len(members) == 1:
				label = from
			case len(bySource) > 1:
				label = from + "/" + label
			}
			labels[members[i]] = label[max(0, len(label)-maxLabelLength):]
		}
	}
	return labels
}

// shortPath words a run's folder as the script would, so that no name holds a path of the home.
func shortPath(job store.Job, path string) string {
	if rel, inside := files.Within(job.OutputDir, path); inside {
		return filepath.Join("output", rel)
	}
	if rel, inside := files.Within(job.WorkDir, path); inside && rel != "." {
		return rel
	} else if inside {
		return "workdir"
	}
	return path
}

func distinctParts(paths [][]string) []string {
	shared := func(part func(path []string) string) bool {
		return !slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 1 || part(path) != part(paths[0]) })
	}
	for shared(func(path []string) string { return path[0] }) {
		for i := range paths {
			paths[i] = paths[i][1:]
		}
	}
	for shared(func(path []string) string { return path[len(path)-1] }) {
		for i := range paths {
			paths[i] = paths[i][:len(paths[i])-1]
		}
	}
	labels, total, numbered := make([]string, len(paths)), map[string]int{}, map[string]int{}
	for i, path := range paths {
		labels[i] = strings.Join(path, "/")
		total[labels[i]]++
	}
	for i, label := range labels {
		switch numbered[label]++; {
		case label == "" || total[label] == len(labels) && len(labels) > 1:
			labels[i] = fmt.Sprint("run-", numbered[label])
		case total[label] > 1:
			labels[i] = fmt.Sprint(label, "/run-", numbered[label])
		}
	}
	return labels
}
