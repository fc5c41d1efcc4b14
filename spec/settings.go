package spec

import "handcar/spec/secret"

// HoldsCredentials is secret.InSettings, until its callers use that.
func HoldsCredentials(text []byte) bool { return secret.InSettings(text) }
