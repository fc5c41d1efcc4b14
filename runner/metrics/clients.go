package metrics

import (
	_ "embed"

	"handcar/venv"
)

//go:embed py/clients.py
var clientsSource string

// ClientsHook amends the libraries that py/clients.py names, in a job that has ClientsVariable.
var ClientsHook = venv.Hook{Name: "_handcar_clients", Source: clientsSource, Watches: []string{
	"kubeflow.trainer.backends.kubernetes.utils", "transformers.integrations.integration_utils", "hydra.core.utils",
	"lightning.pytorch.callbacks.progress.rich_progress", "pytorch_lightning.callbacks.progress.rich_progress",
	"lightning.fabric.loggers.csv_logs", "lightning_fabric.loggers.csv_logs", "wandb.sdk.wandb_run",
	"tensorboard.summary.writer.event_file_writer", "tensorboardX.event_file_writer", "tensorflow.python.ops.summary_ops_v2",
	"lightning.pytorch.core.saving", "pytorch_lightning.core.saving", "mlflow.store.tracking.sqlalchemy_store", "mlflow.store.tracking.file_store",
}}

// ClientsVariable names the file to which Kubeflow's clients then append every value.
func ClientsVariable(file string) string { return "HANDCAR_STATUS_FILE=" + file }

// AnnouncementsOf returns where amended loggers list their files, given the file of ClientsVariable.
func AnnouncementsOf(file string) string { return file + ".loggers" }
