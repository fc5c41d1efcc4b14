package doctor

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"handcar/runner/gc"
	"handcar/spec"
	"handcar/store"
	"handcar/store/files"
)

// mostNamed bounds the damaged files that get a finding each.
const mostNamed = 20

// storedFiles hashes every entry, and looks for those that records refer to and nothing could supply again.
func storedFiles(r *store.Store) (findings []Finding) {
	const check = "store"
	var entries []files.Entry
	var size int64
	err := r.Files.Walk(func(entry files.Entry) error {
		entries, size = append(entries, entry), size+entry.Size
		return nil
	})
	faults := make([]error, len(entries))
	_ = files.InParallel(len(entries), func(i int) error { // it fails only if this does
		faults[i] = r.Files.Verify(entries[i].SHA256)
		return nil
	})
	pins, _, pinErr := gc.Pins(r)
	if err = errors.Join(err, pinErr); err != nil {
		findings = append(findings, Finding{check, Fault, err.Error(), "check the disk, and the permissions under " + r.Files.Dir()})
	}
	damaged := 0
	for i, fault := range faults {
		if fault == nil || errors.Is(fault, files.ErrMissing) {
			continue
		}
		if damaged++; damaged <= mostNamed {
			sum := entries[i].SHA256
			findings = append(findings, Finding{
				check, Fault, fault.Error() + usedBy(pins, func(pin *gc.Pin) bool { return slices.Contains(pin.All(), sum) }),
				"rm -f " + shellWord(r.Files.Path(sum)) + " (the next run or import that has this file stores it again)",
			})
		}
	}
	if damaged > mostNamed {
		findings = append(findings, Finding{check, Fault, fmt.Sprintf("%d more files are damaged", damaged-mostNamed), "check the disk; after removing those above, run doctor again"})
	}
	absent := func(sum string) bool {
		_, err := os.Lstat(r.Files.Path(sum))
		return err != nil
	}
	if users := usedBy(pins, func(pin *gc.Pin) bool { return slices.ContainsFunc(pin.Irreplaceable(), absent) }); users != "" {
		findings = append(findings, Finding{
			check, Warning, "files that a rerun needs are no longer stored" + users,
			"import an export of such a job, or run the same project and data again; otherwise `handcar delete` it",
		})
	}
	if len(findings) == 0 {
		return []Finding{{check, OK, fmt.Sprintf("every hash is right in %s, %s", english.Plural(len(entries), "file", ""), humanize.Bytes(uint64(size))), ""}}
	}
	return findings
}

func usedBy(pins []*gc.Pin, affected func(*gc.Pin) bool) string {
	names := map[string]bool{}
	for _, pin := range pins {
		if affected(pin) {
			for _, job := range pin.Jobs {
				names[job.String()] = true
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "; this concerns " + spec.Some(slices.Sorted(maps.Keys(names)))
}
