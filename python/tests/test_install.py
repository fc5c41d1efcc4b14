"""Each way of installing gives a handcar that runs a whole job outside the checkout."""

import sys

import pytest
from support import REPOSITORY, run

pytestmark = pytest.mark.real

TRAIN = """
import os, tinylib
rows, weights = (open(os.environ[f"HANDCAR_{kind}"] + "/file").read() for kind in ("DATASET", "MODEL"))
print(tinylib.join(rows, weights))
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("make", "dist", f"DIST={folder}", cwd=REPOSITORY)
    return folder


def wheel_in(dist):
    (wheel,) = dist.glob("handcar-*-py3-none-*.whl")
    assert not wheel.name.endswith("-any.whl")
    return wheel


def pip_install(requirement, prefix):
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    python = prefix / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", requirement)
    assert not list(prefix.glob("lib/*/site-packages/kubeflow"))
    found = run(python, "-c", "import handcar.cli; print(handcar.cli.program())")
    assert (prefix / "bin/handcar").samefile(found.strip())


def pip_wheel(dist, prefix):
    pip_install(wheel_in(dist), prefix)


def pip_git(dist, prefix):
    pip_install("git+" + REPOSITORY.as_uri(), prefix)


def uv_tool(dist, prefix):
    places = [f"UV_TOOL_DIR={prefix}/tools", f"UV_TOOL_BIN_DIR={prefix}/bin"]
    run("env", *places, "uv", "tool", "install", "--no-cache", wheel_in(dist))


def make_install(dist, prefix):
    run("make", "install", f"PREFIX={prefix}", cwd=REPOSITORY)


def archive(dist, prefix):
    (path,) = dist.glob("handcar-*.tar.gz")
    (prefix / "bin").mkdir(parents=True)
    run("tar", "-xzf", path, "-C", prefix / "bin")


@pytest.mark.parametrize(
    "install", [pip_wheel, pip_git, uv_tool, make_install, archive]
)
def test_an_installed_handcar_runs_a_job(install, dist, project, tmp_path, request):
    install(dist, tmp_path / "prefix")
    program = tmp_path / "prefix/bin/handcar"
    assert not program.read_bytes().startswith(b"#!")

    mirror = request.getfixturevalue("mirror")  # only now, since installing needs PyPI
    mirror.add_package(
        "mirror", "tinylib", "def join(*words): return ' and '.join(words)"
    )
    mirror.pages |= {"/dataset/file": b"rows", "/model/file": b"weights"}
    (project / "train.py").write_text(TRAIN)
    inputs = [f"--{kind}={mirror.url}/{kind}/file" for kind in ("dataset", "model")]
    output = run(program, "run", "--with=tinylib", *inputs, "train.py", input="")
    assert output == "rows and weights\n"
