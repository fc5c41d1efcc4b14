"""A job's life as the client reports it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import handcar
import kubeflow.trainer
import pytest
from handcar import CustomTrainer, RuntimeKind, TrainerType
from kubeflow.trainer.options import ActiveDeadlineSeconds, Name
from support import PATIENCE, apply, cli, finish, python, record, reference, runtime


def exit_with(code):
    print("leaving with", code)
    raise SystemExit(code)


def hold(gate):
    import os
    import time

    print("waiting")
    while not os.path.exists(gate):
        time.sleep(0.02)
    print("released", end="")


def exiting(code=0):
    return CustomTrainer(func=exit_with, func_args={"code": code})


def held(gate):
    return CustomTrainer(func=hold, func_args={"gate": str(gate)})


def test_the_client_is_kubeflows_and_so_is_every_other_name():
    client = handcar.TrainerClient(handcar.LocalProcessBackendConfig())
    assert isinstance(client, kubeflow.trainer.TrainerClient)
    for name in set(kubeflow.trainer.__all__) - {"TrainerClient"}:
        assert getattr(handcar, name) is getattr(kubeflow.trainer, name)


def test_importing_the_package_needs_no_kubeflow():
    check = (
        "import handcar\ntry: handcar.TrainerClient\nexcept ImportError as e: print(e)"
    )
    assert "pip install 'kubeflow" in python("-S", "-c", check)


def test_get_and_list_agree_under_every_filter(client):
    good = client.train(trainer=exiting())
    bad = client.train(runtime="python", trainer=exiting(3))
    for name in (good, bad):
        client.wait_for_job_status(name, {"Complete", "Failed"})

    jobs = [client.get_job(bad), client.get_job(good)]
    assert [job.status for job in jobs] == ["Failed", "Complete"]
    assert [[(step.name, step.status) for step in job.steps] for job in jobs] == [
        [("node-0", "Failed")],
        [("node-0", "Succeeded")],
    ]
    assert client.list_jobs() == jobs
    for job, used in zip(jobs, ["python", "torch-distributed"], strict=True):
        assert job.runtime == client.get_runtime(used)
        assert client.list_jobs(job.runtime) == [job]
        assert job.creation_timestamp <= datetime.now(timezone.utc)


def test_waiting_on_a_failed_job_raises_only_for_what_it_never_reached(client):
    name = client.train(trainer=exiting(3))
    # A waiter that polled, or sat out its timeout, would outlast any test run.
    with pytest.raises(RuntimeError, match="(?s)is Failed.*code 3.*leaving with 3"):
        client.wait_for_job_status(name, timeout=10**6, polling_interval=10**5)
    for status in ("Created", "Running", "Failed"):
        assert client.wait_for_job_status(name, {status}).status == "Failed"


def test_waiting_calls_back_and_times_out(client, tmp_path):
    name = client.train(trainer=held(gate := tmp_path / "gate"))
    assert client.wait_for_job_status(name, {"Running"}).status == "Running"
    with pytest.raises(TimeoutError):
        client.wait_for_job_status(name, timeout=0.1, polling_interval=0.05)
    with pytest.raises(ValueError, match="subset"):
        client.wait_for_job_status(name, {"Done"})

    seen = []

    def release_on_second_call(job):
        seen.append(job.status)
        if len(seen) == 2:
            gate.touch()

    client.wait_for_job_status(name, {"Complete"}, 600, 0.05, [release_on_second_call])
    assert seen[:2] == ["Running", "Running"] and seen[-1] == "Complete"


def test_following_yields_each_line_once_while_the_job_runs(client, tmp_path):
    name = client.train(trainer=held(gate := tmp_path / "gate"))
    lines = client.get_job_logs(name, follow=True)
    assert next(lines) == "waiting"
    abandoned = client.get_job_logs(name, follow=True)
    assert next(abandoned) == "waiting"
    abandoned.close()
    gate.touch()
    assert list(lines) == ["released"]
    assert list(client.get_job_logs(name, step="node-7")) == []


def test_a_stopped_job_is_failed_and_a_deleted_one_is_gone(client, tmp_path):
    name = client.train(trainer=held(tmp_path / "gate"))
    client.wait_for_job_status(name, {"Running"})
    cli("stop", reference(client, name))
    assert client.wait_for_job_status(name, {"Failed"}).status == "Failed"
    events = client.get_job_events(name)
    assert events[0].reason == "Created" and events[0].involved_object_name == name
    assert events[0].event_time < events[-1].event_time

    client.delete_job(name)
    for method in ("get_job", "get_job_events", "wait_for_job_status", "delete_job"):
        for missing in (name, "--all"):
            with pytest.raises(RuntimeError, match="not found"):
                getattr(client, method)(missing)
    with pytest.raises(RuntimeError, match="not found"):
        list(client.get_job_logs(name))


def test_a_deadline_ends_the_job(client, tmp_path):
    options = [ActiveDeadlineSeconds(1)]
    name = client.train(trainer=held(tmp_path / "gate"), options=options)
    with pytest.raises(RuntimeError, match="DeadlineExceeded"):
        client.wait_for_job_status(name)


def test_namespaces_keep_same_named_jobs_and_runtimes_apart(new_client):
    clients = {1: new_client(), 2: new_client()}
    for nodes, client in clients.items():
        apply(client.backend.namespace, runtime("own", f"kind{nodes}", nodes=nodes))
        client.train("own", trainer=exiting(), options=[Name("job")])
    for nodes, client in clients.items():
        job = client.wait_for_job_status("job")
        assert (job.num_nodes, job.runtime.trainer.framework) == (nodes, f"kind{nodes}")
        assert client.list_jobs() == [job]

    clients[1].delete_job("job")
    cli("runtime", "delete", reference(clients[2], "own"))
    assert clients[2].get_job("job").runtime.trainer.framework == "kind2"


def test_runtimes_are_described_as_on_a_cluster(client):
    listed = client.list_runtimes()
    runtimes = {found.name: found for found in listed}
    assert len(runtimes) == len(listed)
    assert runtimes["torch-distributed"].kind == RuntimeKind.TRAINING_RUNTIME
    assert runtimes["python"].kind == RuntimeKind.CLUSTER_TRAINING_RUNTIME
    tune = runtimes["torchtune-qwen2.5-1.5b"]
    assert tune.trainer.trainer_type == TrainerType.BUILTIN_TRAINER
    assert (tune.trainer.device, tune.trainer.device_count) == ("gpu", "2")

    with pytest.raises(ValueError, match="BuiltinTrainer"):
        client.get_runtime_packages(tune)
    with pytest.raises(RuntimeError, match="not found"):
        client.get_runtime("absent")
    with pytest.raises(RuntimeError, match='no runtime "absent"'):
        client.train("absent", trainer=exiting())


def test_an_mpi_runtime_counts_its_slots_as_devices(client):
    own = runtime("own", "mpi")
    own["spec"]["mlPolicy"] = {"numNodes": 2, "mpi": {"numProcPerNode": 3}}
    apply(client.backend.namespace, own)
    assert client.get_runtime("own").trainer.device_count == "6"


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_runtimes_packages_are_those_installed(client, mirror, capsys):
    mirror.add_package("mirror", "tinylib", "")
    gpus = {"limits": {"nvidia.com/gpu": "2"}}
    own = runtime("own", "torch", ["tinylib>0"], nodes=2, resources=gpus)
    apply(client.backend.namespace, own)
    client.get_runtime_packages(client.get_runtime("own"))
    first, *packages = capsys.readouterr().out.splitlines()
    assert first.startswith("Python: 3.")
    assert ["tinylib", "1.0"] in [line.split() for line in packages]
    assert client.list_jobs() == []


def test_jobs_from_threads_each_write_their_own_file(client, project):
    def write(text):
        with open("result.txt", "w") as file:
            file.write(text)

    def train(text):
        name = client.train(trainer=CustomTrainer(func=write, func_args={"text": text}))
        finish(client, name)
        return Path(record(client, name)["workDir"], "result.txt").read_text()

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(train, "abcde", timeout=PATIENCE)) == list("abcde")
    assert Path.cwd().samefile(project) and os.listdir() == []


SUBMIT = """
from handcar import CustomTrainer, TrainerClient

def train(gate):
    import os, time
    import neighbour
    while not os.path.exists(gate):
        time.sleep(0.02)
    print(neighbour.WORD)

print(TrainerClient().train("python", trainer=CustomTrainer(train, {"gate": %r})))
"""


def test_a_scripts_job_outlives_it_and_has_its_folder_as_project(project, tmp_path):
    gate = tmp_path / "gate"
    (project / "submit.py").write_text(SUBMIT % str(gate))
    (project / "neighbour.py").write_text("WORD = 'as submitted'")
    try:
        name = python(project / "submit.py", cwd=tmp_path).strip()
        (project / "neighbour.py").write_text("WORD = 'edited'")
        listed = json.loads(cli("list", "-o", "json"))
        assert [job["finishedAt"] for job in listed if job["name"] == name] == [None]
    finally:
        gate.touch()
    assert finish(handcar.TrainerClient(), name) == ["as submitted"]
