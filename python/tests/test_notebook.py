"""The example notebook, on a Jupyter kernel, with a model from the Hub."""

import re
from pathlib import Path

import pytest
from handcar import TrainerClient
from support import REPOSITORY, record


@pytest.mark.real
@pytest.mark.usefixtures("frameworks")
def test_the_notebook_fine_tunes_on_two_nodes(monkeypatch, tmp_path):
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "python"))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(
        REPOSITORY / "examples/kubeflow-notebook/fine_tune.ipynb", 4
    )
    nbclient.NotebookClient(notebook, timeout=1200).execute()

    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    shown = "".join(output.get("text", "") for output in outputs)
    assert "model-initializer Succeeded\nnode-0 Succeeded\nnode-1 Succeeded" in shown
    client, (name,) = TrainerClient(), re.findall(r"(\w+) Complete", shown)
    second_node = "\n".join(client.get_job_logs(name, step="node-1"))
    for rank, log in enumerate([shown, second_node]):
        losses = re.findall(rf"rank {rank} of 2 step \d+ loss=(\S+)", log)
        assert len(losses) == 10 and float(losses[-1]) < 0.9 * float(losses[0])
    assert Path(record(client, name)["outputDir"], "model.safetensors").is_file()
