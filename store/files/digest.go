package files

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Digest names a list of plain values. Caches on disk are found by it, so it must not change.
func Digest(values ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(values) // plain data always encodes
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
