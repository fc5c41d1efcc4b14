package spec

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Annotations carry what Kubeflow has no field for. Their values are literal, and a list has one
// entry on each line.
const (
	notePrefix = "handcar.dev/"

	noteScript        = notePrefix + "script"
	noteFunction      = notePrefix + "function"
	notePython        = notePrefix + "python"
	noteIndexStrategy = notePrefix + "index-strategy"
	noteBaseEnv       = notePrefix + "base-env"
	noteWith          = notePrefix + "with"
	noteRequirements  = notePrefix + "requirements"
	noteIndexURL      = notePrefix + "index-url"
	noteFindLinks     = notePrefix + "find-links"
	noteExtra         = notePrefix + "extra"
	noteGroup         = notePrefix + "group"
	noteIgnore        = notePrefix + "ignore"
	noteMetric        = notePrefix + "metric"
	noteAfter         = notePrefix + "after"
	noteGrace         = notePrefix + "grace"
	noteRetries       = notePrefix + "retries"
	notePriority      = notePrefix + "priority"
	noteResumeArgs    = notePrefix + "resume-args"
	noteProject       = notePrefix + "project"
	noteExclude       = notePrefix + "exclude"
	noteShare         = notePrefix + "share"
	noteInPlace       = notePrefix + "in-place"
	noteOffline       = notePrefix + "offline"
	noteRefresh       = notePrefix + "refresh"
	noteFrom          = notePrefix + "from"
	notePrepareOnly   = notePrefix + "prepare-only"
	noteSlurm         = notePrefix + "slurm"
	noteGPUIfAny      = notePrefix + "gpu-if-any"

	noteProcs     = notePrefix + "procs"     // on a job or a runtime
	notePackages  = notePrefix + "packages"  // on a runtime
	noteTransient = notePrefix + "transient" // on a Secret
)

const (
	maxRetries  = 1000
	maxPriority = 1_000_000_000
)

func (m *Manifest) annotate(key, value string) {
	if m.Annotations == nil {
		m.Annotations = map[string]string{}
	}
	m.Annotations[key] = value
}

func notePath(key string) string { return itemPath("metadata.annotations", key) }

// noteReaders maps each annotation that an object may have to what takes its value.
type noteReaders map[string]func(value string) error

func (readers noteReaders) read(o origin, annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if read, known := readers[key]; known {
			err := checkText(annotations[key])
			if err == nil {
				err = read(annotations[key])
			}
			if err != nil {
				return o.invalid(notePath(key), "%v", err)
			}
		} else if strings.HasPrefix(strings.ToLower(key), notePrefix) {
			return o.invalid(notePath(key), "unknown annotation; %s", Suggest(key, slices.Collect(maps.Keys(readers))))
		}
	}
	return nil
}

func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(value string) (err error) {
		*target, err = parse(value)
		return err
	}
}

func (r *resolver) readAnnotations() error {
	job, python := &r.job, &r.job.Python
	return noteReaders{
		noteScript:        into(&job.Script, parseText),
		noteFunction:      into(&job.Function, parseText),
		notePython:        into(&python.Version, parseText),
		noteIndexStrategy: into(&python.IndexStrategy, parseIndexStrategy),
		noteBaseEnv:       into(&python.BaseEnv, parseText),
		noteWith:          into(&python.With, parseLines),
		noteRequirements:  into(&python.Requirements, parseLines),
		noteIndexURL:      into(&python.IndexURLs, parseLines),
		noteFindLinks:     into(&python.FindLinks, parseLines),
		noteExtra:         into(&python.Extras, parseLines),
		noteGroup:         into(&python.Groups, parseLines),
		noteIgnore:        into(&r.ignore, parseLines),
		noteMetric:        into(&job.Metrics, parseMetrics),
		noteAfter:         into(&job.After, job.parseAfter),
		noteGrace:         into(&job.Grace, ParseDuration),
		noteRetries:       into(&job.Retries, wholeNumber(0, maxRetries)),
		notePriority:      into(&job.Priority, wholeNumber(-maxPriority, maxPriority)),
		noteResumeArgs:    into(&job.ResumeArgs, parseResumeArgs),
		noteProject:       into(&job.Project, parseText),
		noteExclude:       into(&job.Exclude, parseLines),
		noteShare:         into(&job.Share, parseLines),
		noteInPlace:       into(&job.InPlace, parseBool),
		noteOffline:       into(&job.Offline, parseBool),
		noteRefresh:       into(&job.Refresh, parseBool),
		noteFrom:          into(&job.From, job.parseFrom),
		notePrepareOnly:   into(&job.PrepareOnly, parseBool),
		noteSlurm:         into(&job.Slurm, parseLines),
		noteProcs:         into(new(string), parseProcs),
		noteGPUIfAny:      into(&job.Resources.GPUIfAny, parseBool),
	}.read(r.m.origin, r.m.Annotations)
}

func parseText(value string) (string, error) { return value, nil }

func parseIndexStrategy(value string) (string, error) {
	if !slices.Contains([]string{"first-index", "unsafe-first-match", "unsafe-best-match"}, value) {
		return "", fmt.Errorf("%q is not one of first-index, unsafe-first-match and unsafe-best-match", value)
	}
	return value, nil
}

func parseLines(value string) ([]string, error) { return lines(value), nil }

func lines(value string) []string {
	var entries []string
	for line := range strings.Lines(value) {
		if strings.TrimSpace(line) != "" {
			entries = append(entries, strings.TrimRight(line, "\r\n"))
		}
	}
	return entries
}

func parseBool(value string) (bool, error) {
	b, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", value)
	}
	return b, nil
}

func parseResumeArgs(value string) ([]string, error) {
	words, err := splitWords(value)
	if len(words) == 0 {
		return nil, err
	}
	return literals(words), err
}

func parseMetrics(value string) ([]string, error) {
	metrics, seen := lines(value), map[string]bool{}
	for _, metric := range metrics {
		name, pattern, hasPattern := strings.Cut(metric, "=")
		if name == "" || name != strings.TrimSpace(name) {
			return nil, fmt.Errorf("%q is not NAME or NAME=REGEX", metric)
		}
		if seen[name] {
			return nil, fmt.Errorf("metric %q is given twice; keep one", name)
		}
		seen[name] = true
		if !hasPattern {
			continue
		}
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("metric %q: %w", name, err)
		}
		if re.NumSubexp() != 1 {
			return nil, fmt.Errorf(`metric %q: %q has %d groups; put one around the number, as in 'loss (\S+)', and write others as (?:...)`, name, pattern, re.NumSubexp())
		}
	}
	return metrics, nil
}

// parseAfter reads NAME or NAMESPACE/NAME from each line.
func (j *Job) parseAfter(value string) ([]ID, error) {
	var after []ID
	for _, line := range lines(value) {
		id := ID{j.Namespace, line}
		if namespace, name, ok := strings.Cut(line, "/"); ok {
			id = ID{namespace, name}
		}
		if err := checkNamespace(id.Namespace); err != nil {
			return nil, err
		}
		if err := checkJobName(id.Name); err != nil {
			return nil, err
		}
		if id == j.ID {
			return nil, errors.New("a job cannot wait for itself; name another job")
		}
		if !slices.Contains(after, id) {
			after = append(after, id)
		}
	}
	return after, nil
}
