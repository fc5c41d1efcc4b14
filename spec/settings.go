package spec

import "handcar/spec/secret"

// Withheld is secret.Withheld, until its callers use that.
const Withheld = secret.Withheld

// IsCredential judges by the name alone, until its callers use secret.IsCredential.
func IsCredential(name string) bool { return secret.IsCredential(name, "any-value-1") }

// HoldsCredentials is secret.InSettings, until its callers use that.
func HoldsCredentials(text []byte) bool { return secret.InSettings(text) }
