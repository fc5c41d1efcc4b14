"""TrainJobs as the Kubeflow SDK's own Kubernetes backend writes them."""

import json

import pytest
from handcar import CustomTrainer
from kubeflow.trainer.backends.kubernetes.utils import (
    get_trainer_cr_from_custom_trainer,
)
from support import cli, finish, record, reference


def submit_generated(client, runtime, trainer):
    generated = get_trainer_cr_from_custom_trainer(client.get_runtime(runtime), trainer)
    manifest = {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": "job", "namespace": client.backend.namespace},
        "spec": {"runtimeRef": {"name": runtime}, "trainer": generated.to_dict()},
    }
    cli("run", "-d", "-f", "-", stdin=json.dumps(manifest))


def show():
    import os

    import tinylib

    print(tinylib.ORIGIN, os.environ["JOB_COMPLETION_INDEX"])


@pytest.mark.parametrize(
    ("packages", "index", "locked"),
    [
        (["tinylib>=1; python_version > '3'"], "mirror", 1),
        (["tinylib"], "named", 1),
        (["--no-deps", "tinylib"], "named", 0),
    ],
)
def test_a_generated_manifest_runs_on_several_nodes(
    client, mirror, project, packages, index, locked
):
    mirror.add_package(index, "tinylib", f"ORIGIN = {index!r}")
    trainer = CustomTrainer(func=show, packages_to_install=packages, num_nodes=3)
    if index == "named":
        trainer.pip_index_urls = [mirror.url + "/named/"]
    (project / "test_generated_manifests.py").write_text("the user's own script")
    submit_generated(client, "python", trainer)

    finish(client, "job")
    for node in range(3):
        *_, last = client.get_job_logs("job", step=f"node-{node}")
        assert last == f"{index} {node}"
    assert record(client, "job")["environment"]["packages"] == locked
    assert json.loads(cli("outputs", reference(client, "job"), "-o", "json")) == []


@pytest.mark.real
@pytest.mark.usefixtures("frameworks")
def test_a_generated_manifest_all_reduces_under_torchrun(client):
    def add():
        import torch

        torch.distributed.init_process_group("gloo")
        total = torch.tensor(torch.distributed.get_rank() + 1)
        torch.distributed.all_reduce(total)
        print("total", total.item())
        torch.distributed.destroy_process_group()

    submit_generated(client, "torch-distributed", CustomTrainer(add, num_nodes=2))
    assert "total 3" in finish(client, "job")
    assert "total 3" in client.get_job_logs("job", step="node-1")
