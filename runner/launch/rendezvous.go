package launch

import (
	_ "embed"
	"os"
	"path/filepath"
)

//go:embed py/rendezvous.py
var rendezvousSource string

// storePortVariable turns that module on, for the store on the port that it names.
const storePortVariable = "HANDCAR_STORE_PORT"

// installRendezvous has the job's Python load py/rendezvous.py at its start.
func installRendezvous(sitePackages string) error {
	if err := os.WriteFile(filepath.Join(sitePackages, "_handcar_rendezvous.py"), []byte(rendezvousSource), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(sitePackages, "_handcar_rendezvous.pth"), []byte("import _handcar_rendezvous\n"), 0o644)
}
