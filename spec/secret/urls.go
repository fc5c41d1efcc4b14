package secret

import (
	"bytes"
	"strings"
)

// endsURL lists the bytes that end a URL in running text.
const endsURL = " \t\r\n\x00\"<>`\\"

// longestURL is above the length of a signed address.
const longestURL = 8 << 10

// findInURLs finds passwords, tokens in a user's place, and signatures and keys in a query.
func findInURLs(found []Match, text []byte) []Match {
	for at := range occurrences(text, "://") {
		start, end := at+3, at+3
		for end < len(text) && end-start < longestURL && !isOneOf(text[end], endsURL) && !bytes.HasPrefix(text[end:], []byte("://")) {
			end++
		}
		if !bytes.ContainsAny(text[start:end], "@?") {
			continue
		}
		isHTTP := bytes.Contains(bytes.ToLower(text[max(at-5, 0):at]), []byte("http"))
		rest := string(text[start:end])
		for _, match := range append(findLogin(rest, isHTTP), findInQuery(rest)...) {
			match.Start, match.End, match.Generated = start+match.Start, start+match.End, looksRandom(rest[match.Start:match.End])
			found = append(found, match)
		}
	}
	return found
}

// findLogin takes a URL without its scheme. A lone name is a token only over HTTP: in ssh://git@host
// and hf://gpt2@main it is none.
func findLogin(rest string, isHTTP bool) []Match {
	end := loginEnd(rest)
	if end < 0 {
		return nil
	}
	user, password, _ := strings.Cut(rest[:end], ":")
	match, value, atLeast := Match{Start: len(user) + 1, End: end, Kind: "a password in a URL", Certainty: Certain}, password, Likely
	if password == "" || password == "x-oauth-basic" {
		match.Start, value, atLeast = 0, user, Possible
	}
	if isPlaceholder(value) || match.Start == 0 && !isHTTP {
		return nil
	}
	if isSample(value) {
		match.Certainty = Possible
	} else if !looksRandom(value) {
		match.Certainty = atLeast
	}
	return []Match{match}
}

// loginEnd returns the offset of the @ that ends the login of a URL without its scheme, or -1.
func loginEnd(rest string) int {
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	if end := strings.LastIndexByte(authority, '@'); end >= 0 {
		return end
	}
	// What is no port is the start of a password with an unescaped / or ?.
	_, port, _ := strings.Cut(authority[strings.LastIndexByte(authority, ']')+1:], ":")
	if port != "" && isAlphanumeric(port[0]) && !every(strings.TrimRight(port, "',;)"), isDigit) {
		return strings.LastIndexByte(rest, '@')
	}
	return -1
}

func findInQuery(rest string) (found []Match) {
	path, query, _ := strings.Cut(rest, "?")
	query = query[:strings.IndexAny(query+"#", "#'")]
	at := len(path) + 1
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		start := at + len(name) + 1
		at += len(pair) + 1
		lower := strings.ToLower(name)
		signs := lower == "sig" || strings.HasSuffix(lower, "signature") || strings.HasSuffix(lower, "credential") || strings.HasSuffix(lower, "accesskeyid")
		if isPlaceholder(value) || !signs && lower != "key" && !IsCredential(name, value) {
			continue
		}
		// Crawled data is full of signed links that are not the user's, so none is certain.
		certainty := Possible
		if looksRandom(value) {
			certainty = Likely
		}
		found = append(found, Match{Start: start, End: start + len(value), Kind: "a key in a URL", Certainty: certainty})
	}
	return found
}

// PublicURL returns a URI without its user, password and query, even if it is malformed.
func PublicURL(uri string) string {
	scheme, rest, found := strings.Cut(uri, "://")
	if !found {
		return uri
	}
	// In hf://gpt2@main, the @ begins a revision.
	if end := loginEnd(rest); end >= 0 && (!strings.EqualFold(scheme, "hf") || strings.Contains(rest[:end], ":")) {
		rest = rest[end+1:]
	}
	if path, _, hasQuery := strings.Cut(rest, "?"); hasQuery {
		rest = path + "?***"
	}
	return scheme + "://" + rest
}
