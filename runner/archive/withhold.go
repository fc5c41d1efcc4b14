package archive

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"handcar/runner/scrub"
	"handcar/spec"
	"handcar/spec/secret"
)

// A verdict says how a file travels.
type verdict int

const (
	asItIs verdict = iota
	masked
	leftOut
	// refused stops the export, since either of the other ways might change what a rerun does.
	refused
	// kept is as it is, although it seems to hold a credential.
	kept
)

// A role is what a file is to a rerun.
type role int

const (
	// A result is an output, which no rerun reads.
	result role = iota
	code
	data
	// A packageFile is pinned by the lock, and cannot be changed.
	packageFile
)

// candidate is a file that may travel. Its Name is its member's.
type candidate struct {
	scrub.File
	role role
	// isCredentialFile is set for a file at a place where tools keep credentials.
	isCredentialFile bool
}

// finding is a candidate that does not simply travel.
type finding struct {
	scrub.Result
	verdict verdict
	// unchangeable is set when --mask is no way on.
	unchangeable bool
}

// decide masks or leaves out a credential only where that cannot quietly change a result: a job that lacks
// a key fails, but one whose sample or setting was masked trains on.
func decide(role role, found scrub.Result, mayMask bool) verdict {
	switch {
	case found.Finding == "":
		return asItIs
	case role == packageFile && !found.Whole:
		return refused
	case !mayMask && (role == data || role == code && (found.Doubtful || found.MayBeData)):
		return refused
	case found.Maskable:
		return masked
	}
	return leftOut
}

// screen searches the candidates, and notes the findings. What it finds, it also looks for in later ones.
func (e *exporter) screen(ctx context.Context, candidates []candidate) error {
	for _, c := range candidates {
		if c.isCredentialFile && !slices.Contains(e.Keep, c.Name) {
			e.scrubber.LearnFile(c.Name, c.Location)
		}
	}
	results := make([]scrub.Result, len(candidates))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range candidates {
		if !c.isCredentialFile && ctx.Err() == nil {
			group.Go(func() (err error) {
				c.IsData = c.role == data
				results[i], err = e.scrubber.Search(c.File)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, c := range candidates {
		e.judge(c, results[i])
	}
	return nil
}

func (e *exporter) judge(c candidate, found scrub.Result) {
	keep, mask := e.covers(e.Keep, c.Name), e.covers(e.Mask, c.Name)
	verdict := decide(c.role, found, mask)
	if c.isCredentialFile {
		// Keeping a dataset is not meant to keep the .env that lies in it.
		verdict, found.Finding, keep = leftOut, "a credential file", slices.Contains(e.Keep, c.Name)
	}
	switch {
	case verdict == asItIs && found.Opaque:
		e.opaque = append(e.opaque, c.Name)
	case verdict == asItIs:
	case keep:
		e.findings[c.Name] = finding{Result: found, verdict: kept}
	default:
		e.findings[c.Name] = finding{found, verdict, c.role == packageFile}
		for _, value := range found.Values {
			e.scrubber.Add("a key in "+c.Name, value)
		}
	}
}

// covers reports whether one of the paths is the member's name, or that of a folder above it.
func (e *exporter) covers(paths []string, name string) (covered bool) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(name, path); ok && (rest == "" || rest[0] == '/') {
			e.usedPaths[path], covered = true, true
		}
	}
	return covered
}

// mostListed bounds the files that one message names.
const mostListed = 40

// list names, in order, the findings that pass the test.
func (e *exporter) list(test func(name string, found finding) bool) (lines []string) {
	for name, found := range e.findings {
		if test(name, found) {
			lines = append(lines, fmt.Sprintf("%s (%s)", name, found.Finding))
		}
	}
	slices.Sort(lines)
	return shortened(lines)
}

func shortened(lines []string) []string {
	if more := len(lines) - mostListed; more > 0 {
		return append(lines[:mostListed:mostListed], fmt.Sprintf("and %d more", more))
	}
	return lines
}

// checkFindings refuses an export that the user has to decide about.
func (e *exporter) checkFindings() error {
	for _, path := range slices.Concat(e.Keep, e.Mask) {
		if !e.usedPaths[path] {
			return spec.Invalid("--keep and --mask take a path in the archive, such as code/train.py or dataset, and %q is none that is searched", path)
		}
	}
	var advice []string
	lines := e.list(func(_ string, found finding) bool {
		way := "--mask PATH withholds it, which may change what a rerun does"
		if found.unchangeable {
			way = "a package cannot be masked: take the credential out of it, and run the job again"
		}
		if found.verdict == refused && !slices.Contains(advice, way) {
			advice = append(advice, way)
		}
		return found.verdict == refused
	})
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(advice)
	return spec.Invalid("nothing was exported, because these files that the job reads seem to hold a credential:\n  %s\n"+
		"--keep PATH exports a file or folder as it is, if that is no credential; %s", strings.Join(lines, "\n  "), strings.Join(advice, "; "))
}

// noticeFindings keeps what no rerun reads out of the job's history.
func (e *exporter) noticeFindings() {
	for verdict, opening := range [...]string{
		masked:  "exported with " + secret.Withheld + " in place of a credential: ",
		leftOut: "left out of the export, since they hold credentials: ",
		kept:    "exported as they are, as --keep asks: ",
	} {
		for _, matters := range []bool{true, false} {
			lines := e.list(func(name string, found finding) bool {
				folder, _, _ := strings.Cut(name, "/")
				isInput := !slices.Contains([]string{outputsFolder, logsFolder, jobMember}, folder) && found.verdict != kept
				return int(found.verdict) == verdict && isInput == matters
			})
			if message := opening + strings.Join(lines, ", "); len(lines) > 0 && matters {
				e.noticeForRerun(message)
			} else if len(lines) > 0 {
				e.notices = append(e.notices, message)
			}
		}
	}
	if len(e.opaque) > 0 {
		e.notices = append(e.notices, "only the raw bytes of these were searched for credentials, since they cannot be unpacked: "+spec.Some(e.opaque))
	}
}
