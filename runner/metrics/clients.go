package metrics

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
)

//go:embed py/clients.py
var clientsSource string

// watcher runs at every start of the job's Python, and only waits for a client to be imported. It is
// one line of a .pth file, since importing a module of its own would cost two milliseconds.
const watcher = `import sys; sys.meta_path.insert(0, type("HandcarWatcher", (), {"find_spec": lambda self, name, path=None, target=None: ` +
	`__import__("_handcar_clients").find_and_amend(name, path, self) ` +
	`if name in (` + amendedModules + `) else None})())` + "\n"

const amendedModules = `"kubeflow.trainer.backends.kubernetes.utils", "transformers.integrations.integration_utils", "hydra.core.utils", ` +
	`"lightning.pytorch.callbacks.progress.rich_progress", "pytorch_lightning.callbacks.progress.rich_progress", ` +
	`"lightning.fabric.loggers.csv_logs", "lightning_fabric.loggers.csv_logs", "wandb.sdk.wandb_run", ` +
	`"tensorboard.summary.writer.event_file_writer", "tensorboardX.event_file_writer", "tensorflow.python.ops.summary_ops_v2", ` +
	`"lightning.pytorch.core.saving", "pytorch_lightning.core.saving", "mlflow.store.tracking.sqlalchemy_store", "mlflow.store.tracking.file_store"`

// AnnouncementsOf returns where amended loggers list their files, given the file that AmendClients got.
func AnnouncementsOf(file string) string { return file + ".loggers" }

// AmendClients amends the libraries that py/clients.py names, in the virtualenv with this site-packages.
// Kubeflow's clients then append every value to the file. It returns the variable that names the file to them.
func AmendClients(site, file string) (variable string, err error) {
	return "HANDCAR_STATUS_FILE=" + file, errors.Join(
		os.WriteFile(filepath.Join(site, "_handcar_clients.py"), []byte(clientsSource), 0o644),
		os.WriteFile(filepath.Join(site, "_handcar_clients.pth"), []byte(watcher), 0o644),
	)
}
