package secret

import (
	"bytes"
	"iter"
	"strings"
)

// occurrences yields the offset of each occurrence of needle.
func occurrences(text []byte, needle string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at += len(needle) {
			next := bytes.Index(text[at:], []byte(needle))
			if at += next; next < 0 || !yield(at) {
				return
			}
		}
	}
}

// inKey has a bit for each byte that a generated key may hold: letters, digits and + - . / _ ~.
var inKey = [4]uint64{0x03ffe80000000000, 0x47fffffe87fffffe}

func isKeyByte(c byte) bool { return inKey[c>>6]>>(c&63)&1 != 0 }

// keyRuns yields the bounds of each run of key bytes that is long enough to be a key. It looks
// ahead by that length and reads backwards, so it skips most of ordinary text.
func keyRuns(text []byte) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start := 0; start+shortestKey <= len(text); {
			i := start + shortestKey - 1
			for i >= start && isKeyByte(text[i]) {
				i--
			}
			if i >= start {
				start = i + 1
				continue
			}
			end := start + shortestKey
			for end < len(text) && isKeyByte(text[end]) {
				end++
			}
			next := end + 1
			for end < len(text) && end <= next && text[end] == '=' { // base64's padding
				end++
			}
			if start > 0 && text[start-1] == '\\' && isOneOf(text[start], "nrt") { // an escape, as in a notebook
				start++
			}
			if !yield(start, end) {
				return
			}
			start = max(next, end)
		}
	}
}

// longestPath bounds the runs in whose middle a credential is looked for. A longer one is encoded data,
// where any prefix turns up by chance.
const longestPath = 400

// findKeys finds generated values that have a provider's format, or follow a credential's name.
func findKeys(found []Match, text []byte) []Match {
	for start, end := range keyRuns(text) {
		if isTelegramToken(text[:start], text[start:end]) {
			found = append(found, Match{start, start + telegramLength, "a Telegram token", Certain, true})
			continue
		}
		before := len(found)
		for i := start; i+shortestKey <= end; i++ {
			if i > start && isAlphanumeric(text[i-1]) && !endsEscape(text[:i]) {
				continue
			}
			if kind, length := matchFormat(text[i:end]); length > 0 {
				found = append(found, Match{i, i + length, kind, Certain, true})
				i += length
			}
			if end-start > longestPath && i > start+4 {
				break
			}
		}
		if len(found) > before {
			continue
		}
		if name, certainty := judgeContext(text[:start], text[start:end], text[end:]); certainty != None {
			found = append(found, Match{start, start + len(bytes.TrimRight(text[start:end], ".")), "the value of " + name, certainty, true})
		}
	}
	return found
}

// endsEscape reports whether text ends in a URL's escape, such as %3D, or in a terminal's colour code.
func endsEscape(text []byte) bool {
	n := len(text)
	return n >= 3 && (text[n-3] == '%' || text[n-1] == 'm' && bytes.IndexByte(text[max(n-12, 0):], 0x1b) >= 0)
}

const longestName = 64

// nameBefore splits the end of text into a name, and the punctuation that leads from it to a value.
func nameBefore(text []byte) (earlier, name, link []byte) {
	end := len(text)
	for end > 0 && len(text)-end < 24 && isOneOf(text[end-1], " \t\"'`=:,(]>\\") {
		end--
	}
	start := end
	for start > 0 && end-start < longestName && (isAlphanumeric(text[start-1]) || isOneOf(text[start-1], "_-")) {
		start--
	}
	if start < end && start > 0 && text[start-1] == '\\' {
		start++
	}
	if annotated, ok := bytes.CutSuffix(text[:end], []byte(": str")); ok { // as in api_key: str = "…"
		earlier, name, _ = nameBefore(annotated[max(len(annotated)-longestName, 0):])
		return earlier, name, text[end:]
	}
	return text[:start], text[start:end], text[end:]
}

// mayNameCredential is a quick test that spares most names the full judgement.
func mayNameCredential(name []byte) bool {
	var last uint32
	for _, c := range name {
		switch last = (last<<8 | uint32(c|0x20)) & 0xffffff; last {
		case 'k'<<16 | 'e'<<8 | 'y', 't'<<16 | 'o'<<8 | 'k', 's'<<16 | 'e'<<8 | 'c', 'p'<<16 | 'a'<<8 | 's', 'p'<<16 | 'a'<<8 | 't',
			'p'<<16 | 'w'<<8 | 'd', 'a'<<16 | 'u'<<8 | 't', 'c'<<16 | 'r'<<8 | 'e', 'b'<<16 | 'e'<<8 | 'a', 'b'<<16 | 'a'<<8 | 's', 'g'<<16 | 'i'<<8 | 'n':
			return true
		}
	}
	return false
}

// endsInUserFlag reports whether curl's NAME:PASSWORD comes next.
func endsInUserFlag(text []byte) bool {
	text = bytes.TrimRight(text, `"'`)
	return bytes.HasSuffix(text, []byte(" -u ")) || bytes.HasSuffix(text, []byte(" --user "))
}

// judgeContext judges a run of key bytes by the name before it. Datasets are full of hashes under
// names such as key and sample_token, so only a name that leaves no doubt makes it certain.
func judgeContext(before, run, after []byte) (string, Certainty) {
	earlier, nameBytes, link := nameBefore(before)
	isLogin := string(link) == ":" && endsInUserFlag(earlier)
	if !isLogin && !mayNameCredential(nameBytes) || bytes.HasPrefix(after, []byte("(")) || bytes.HasPrefix(after, []byte("[")) {
		return "", None
	}
	name, value := string(nameBytes), string(run)
	if isPath(value) || !looksRandom(value) || looksRandom(name) {
		return "", None
	}
	lower, isFlag := strings.ToLower(name), strings.HasPrefix(name, "--")
	isVariable, isOneWord := name == strings.ToUpper(name), len(splitName(name)) == 1
	previous := strings.ToLower(string(earlier[max(len(earlier)-24, 0):]))
	certainty := judgeName(name)
	switch {
	case name == "Bearer" || isOneWord && strings.Contains(previous, "authorization") && (lower == "basic" || lower == "token" || lower == "bearer"):
		return "an Authorization header", Certain
	case isLogin, (lower == "login" || lower == "--relogin") && strings.Contains(previous, "wandb"), isOneWord && strings.HasSuffix(previous, "login("):
		return "a login", Certain
	case !bytes.ContainsAny(link, "=:") && !isFlag && (isOneWord || certainty < Certain): // neighbours in prose, a list or a table
		return name, None
	case certainty == Certain && lower != "token":
		return name, Certain
	case certainty >= Likely && isHex(value) && bytes.IndexAny(link, `"'\`) == 0 && !isVariable: // an identifier in JSON
		return name, None
	case certainty >= Likely, certainty == Possible && (isVariable || isFlag) && !isOneWord:
		return name, Likely
	}
	return name, None
}

// findPasswords finds values that people chose, which only a name such as password gives away. The
// value must be a literal: in quotes, or bare and unlike an expression.
func findPasswords(found []Match, text []byte) []Match {
	for _, operator := range [...]string{"=", ":"} {
		for at := range occurrences(text, operator) {
			_, name, link := nameBefore(text[:at])
			if !mayNameCredential(name) || len(bytes.Trim(link, ` "']\`)) > 0 || judgeName(string(name)) != Certain || bytes.EqualFold(name, []byte("token")) {
				continue
			}
			start, end, quoted := literalAfter(text, at+1)
			value := string(text[start:end])
			isExpression := strings.ContainsAny(value, "([{") || isNumber(value) || every(value, func(c byte) bool { return isLetter(c) || isOneOf(c, "._-") }) ||
				(operator == "=" && isLower(name[0]) || strings.Contains(value, "_") && value == strings.ToUpper(value)) && every(value, func(c byte) bool { return isAlphanumeric(c) || isOneOf(c, "._") })
			if len(value) >= 6 && (quoted || !isExpression) && !isSample(value) && Judge(string(name), value) != None {
				found = append(found, Match{start, end, "the value of " + string(name), Likely, looksRandom(value)})
			}
		}
	}
	return found
}

// literalAfter returns the bounds of the value that begins at or after text[start], without its quotes.
func literalAfter(text []byte, start int) (from, to int, quoted bool) {
	for start < len(text) && isOneOf(text[start], " \t\\") {
		start++
	}
	stops := " \t\r\n\x00\"'`\\,;&)]}<"
	if quoted = start < len(text) && isOneOf(text[start], `"'`); quoted {
		stops = " \r\n\x00\\" + string(text[start])
		start++
	}
	end := start
	for end < len(text) && end-start < 200 && !isOneOf(text[end], stops) {
		end++
	}
	if quoted && (end == len(text) || !isOneOf(text[end], `"'\`)) { // a sentence, such as a prompt
		return start, start, false
	}
	return start, end, quoted
}

// isSample reports whether a value is what a template has in a credential's place, or the name of a
// variable or field, as in api_key="OPENAI_API_KEY" and password="your_password".
func isSample(value string) bool {
	if !every(value, func(c byte) bool { return isLetter(c) || isOneOf(c, "._-") }) || looksRandom(value) {
		return false
	}
	lower := strings.ToLower(value)
	return judgeName(value) != None || value == strings.ToUpper(value) || strings.Contains(lower, "your") || strings.HasSuffix(value, "...")
}
