package printed

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
)

// Bounds on the names that are remembered, and that one hint lists.
const maxOthers, maxOtherLength, maxListed = 200, 60, 8

// other is a name that the output gave a number.
type other struct {
	name string
	form
	// pattern is set if only spaces stood between the two, so that the name alone would not pick it.
	pattern string
}

// noteOthers needs the mutex.
func (p *Picker) noteOthers(text []byte) {
	if len(text) > longestWrapped {
		return
	}
	for start, name := range words(text) {
		if len(p.others) >= maxOthers {
			return
		}
		value, _, separated := afterSeparator(text[start+len(name):])
		if !separated {
			value = skipSpaces(text[start+len(name):])
		}
		_, rest, isNumber := cutNumber(value)
		// A whole number after a word is mostly a count, or prose.
		if !isNumber || !endsToken(rest) || len(name) > maxOtherLength || !separated && !bytes.Contains(value[:len(value)-len(rest)], []byte(".")) {
			continue
		}
		s := sighting{line: text, nameStart: start, valueStart: len(text) - len(value)}
		if !separated {
			s.form = formAt(text, start, string(name))
		}
		if slices.ContainsFunc(p.others, func(o other) bool { return o.name == string(name) && o.form == s.form }) {
			continue
		}
		next := other{name: string(name), form: s.form}
		if !separated {
			next.pattern = s.prefix() + `(\S+)`
		}
		p.others = append(p.others, next)
	}
}

// Hint says how to get a metric that has not been seen: by a pattern, or by one of the names in the
// output or among those reported. near is set if one of them is probably what was meant.
func (p *Picker) Hint(name string, reported []string) (hint string, near bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	reported = slices.Clone(reported)
	var options, similar, all []string
	for _, o := range p.others {
		switch {
		case o.pattern == "":
			reported = append(reported, o.name)
		case resembles(name, o.name):
			options = append(options, option(name, o.pattern))
		default:
			all = append(all, o.name)
		}
	}
	for _, seen := range reported {
		if seen == name {
			continue
		}
		if all = append(all, seen); resembles(name, seen) {
			similar = append(similar, seen)
		}
	}
	listed := func(names []string) []string {
		names = slices.Compact(slices.Sorted(slices.Values(names)))
		return names[:min(len(names), maxListed)]
	}
	switch {
	case len(options) > 0:
		return "no = or : follows the name, so try " + strings.Join(listed(options), " or "), true
	case len(similar) > 0:
		return "it does report " + strings.Join(listed(similar), ", "), true
	case len(all) > 0:
		return "the names seen include " + strings.Join(listed(all), ", "), false
	}
	return "", false
}

// resembles holds for accuracy and acc, val/acc and Val_Acc, or loss and train_loss. It does not for val_loss
// and loss, since a job often prints loss long before its first val_loss.
func resembles(wanted, seen string) bool {
	plain := func(name string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				return unicode.ToLower(r)
			}
			return -1
		}, name)
	}
	wanted, seen = plain(wanted), plain(seen)
	return len(wanted) > 1 && strings.HasSuffix(seen, wanted) || wanted == seen ||
		min(len(wanted), len(seen)) >= 3 && (strings.HasPrefix(wanted, seen) || strings.Contains(seen, wanted))
}
