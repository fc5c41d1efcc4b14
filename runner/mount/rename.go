package mount

import (
	_ "embed"
	"os"
	"path/filepath"
)

//go:embed py/rename.py
var renameSource string

// AllowRenames has the Python with this site-packages load py/rename.py at its start.
func AllowRenames(sitePackages string) error {
	if err := os.WriteFile(filepath.Join(sitePackages, "_handcar_rename.py"), []byte(renameSource), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(sitePackages, "_handcar_rename.pth"), []byte("import _handcar_rename\n"), 0o644)
}
