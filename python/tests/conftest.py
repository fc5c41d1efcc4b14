"""One Handcar home for the whole run, and a namespace and a project folder for each test."""

import os
import secrets
from pathlib import Path
from unittest import mock

import pytest
from handcar import KubernetesBackendConfig, TrainerClient
from support import Server, apply, cli, runtime


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    own = {
        "HANDCAR_HOME": str(root / "handcar"),
        "HF_HOME": str(root / "huggingface"),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with mock.patch.dict(os.environ, own):
        for name in ("PYTHONUNBUFFERED", "HF_TOKEN", "AWS_PROFILE"):
            os.environ.pop(name, None)
        cli("config", "set", "cpus", "8")
        cli("config", "set", "gpus", "none")
        yield root / "handcar"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def new_client():
    """Gives clients whose default runtime has torch's policy and none of its packages."""
    namespaces = []

    def make():
        namespaces.append(namespace := "test-" + secrets.token_hex(4))
        apply(namespace, runtime("torch-distributed", "torch"))
        return TrainerClient(KubernetesBackendConfig(namespace=namespace))

    yield make
    for namespace in namespaces:
        active = ["-n", namespace, "--status", "Queued,Preparing,Running"]
        if names := cli("list", *active, "-o", "name").split():
            cli("stop", "-n", namespace, "--grace", "0", *names)


@pytest.fixture
def client(new_client):
    return new_client()


@pytest.fixture
def frameworks(project):
    """Layers the project's jobs over the environment that holds PyTorch."""
    base = Path(os.environ["HANDCAR_TOOLS"], "real-frameworks")
    (project / "pyproject.toml").write_text(f"[tool.handcar]\nbase-env = '{base}'\n")
    return base


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def mirror(server, monkeypatch):
    """Makes the server the package index that the user has configured."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", server.url + "/mirror/")
    return server
