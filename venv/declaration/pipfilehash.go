package declaration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/BurntSushi/toml"
)

// PipfileChanged reports whether a Pipfile, as written, differs from the one whose hash its lock holds. It is false
// where that cannot be told: with no hash, or with no [[source]], for which Pipenv hashes a default of its own.
func PipfileChanged(text, lock string) bool {
	var declared map[string]any
	var locked struct {
		Meta struct{ Hash struct{ SHA256 string } } `json:"_meta"`
	}
	if _, err := toml.Decode(text, &declared); err != nil || json.Unmarshal([]byte(lock), &locked) != nil {
		return false
	}
	sum := locked.Meta.Hash.SHA256
	// Later releases of Pipenv normalize the packages' names first.
	asWritten := func(name string) string { return name }
	return sum != "" && declared["source"] != nil && sum != pipfileHash(declared, asWritten) && sum != pipfileHash(declared, Normalize)
}

func pipfileHash(declared map[string]any, spell func(string) string) string {
	meta := map[string]any{"sources": declared["source"], "requires": struct{}{}}
	if declared["requires"] != nil {
		meta["requires"] = declared["requires"]
	}
	hashed := map[string]any{"_meta": meta, "default": struct{}{}, "develop": struct{}{}}
	for category, value := range declared {
		if slices.Contains([]string{"source", "requires", "scripts", "pipenv", "pipfile"}, category) {
			continue
		}
		packages, _ := value.(map[string]any)
		spelled := map[string]any{}
		for name, entry := range packages {
			spelled[spell(name)] = entry
		}
		hashed[lockSection(category)] = spelled
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(hashed) // plain data always encodes
	return fmt.Sprintf("%x", sha256.Sum256(bytes.TrimSpace(text.Bytes())))
}
