package spec

import (
	"bytes"
	"regexp"
	"slices"
	"sync"
)

var (
	// A password that begins with $, { or < is a placeholder.
	passwordInURL = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`://[^/?#:@\s"']*:[^/?#@\s"'${<][^/?#@\s"']*@`) })
	secretKind    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\bkind["']?\s*:\s*["']?Secret\b`) })
	// A variable with a value of its own, with the two keys in either order.
	statedVariable = sync.OnceValue(func() *regexp.Regexp {
		const name, value, between = `\bname["']?\s*:\s*["']?(\w+)["']?`, `\bvalue["']?\s*:`, `(?:\s|,|#.*)*["']?`
		return regexp.MustCompile(name + between + value + `|` + value + `[^,\n]*` + between + name)
	})
)

// HoldsCredentials reports whether a file's text has a password in a URL or, if it is a manifest, a
// Secret or a credential's value. It goes by the text, since the file need not be a valid manifest.
func HoldsCredentials(text []byte) bool {
	if bytes.Contains(text, []byte("://")) && bytes.Contains(text, []byte("@")) && passwordInURL().Match(text) {
		return true
	}
	if !bytes.Contains(text, []byte("apiVersion")) {
		return false
	}
	return secretKind().Match(text) || slices.ContainsFunc(statedVariable().FindAllSubmatch(text, -1), func(match [][]byte) bool {
		return IsCredential(string(match[1]) + string(match[2]))
	})
}
