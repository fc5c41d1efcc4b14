"""Two runs of MLflow, in whichever store MLFLOW_TRACKING_URI names."""

import mlflow
import own_readers

curves = {}
for name, rate in ("slow", 0.01), ("fast", 0.1):
    with mlflow.start_run(run_name=name) as run:
        mlflow.log_params({"lr": rate, "opt": "adam"})
        for step in range(20):
            mlflow.log_metric("val/loss", rate / (step + 1), step)
        mlflow.log_metric("val/loss", float("nan"), 20)
    curves |= own_readers.mlflow(run.info.run_id, name + "/")
own_readers.save(curves)
