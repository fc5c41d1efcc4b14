//go:build !cgo

package store

// Without cgo the driver opens nothing and has no error codes. Such a build only checks that the code
// compiles for another system.

func sqliteFoundDamage(error) bool   { return false }
func sqliteCouldNotRead(error) bool  { return false }
func sqliteCouldNotWrite(error) bool { return false }
