package metrics

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
)

var (
	//go:embed py/watch.py
	watchSource string
	//go:embed py/clients.py
	clientsSource string
)

// AmendClients makes Kubeflow's clients, in the virtualenv with this site-packages, append every
// value to a file. It returns the variable that names the file to them.
func AmendClients(site, file string) (variable string, err error) {
	for name, source := range map[string]string{
		"_handcar_watch.pth": "import _handcar_watch\n", "_handcar_watch.py": watchSource, "_handcar_clients.py": clientsSource,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(site, name), []byte(source), 0o644))
	}
	return "HANDCAR_STATUS_FILE=" + file, err
}
