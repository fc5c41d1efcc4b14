"""Kubeflow's optimizer API, over sweeps."""

import pytest
from handcar import (
    CustomTrainer,
    GridSearch,
    KubernetesBackendConfig,
    Objective,
    OptimizerClient,
    RandomSearch,
    Search,
    TrainJobTemplate,
    TrialConfig,
)
from support import PATIENCE, cli


@pytest.fixture
def optimizer(client):
    return OptimizerClient(KubernetesBackendConfig(namespace=client.backend.namespace))


def train(lr, depth="0", offset=0):
    assert isinstance(lr, str), "Katib passes strings"
    for extra in (2, 0, 1):
        print(f"loss={float(lr) + offset + extra} depth={depth}")


def crash(lr):
    raise SystemExit(1)


def template(func, **arguments):
    return TrainJobTemplate(CustomTrainer(func, arguments), runtime="python")


def wait(optimizer, name, **options):
    return optimizer.wait_for_job_status(
        name, timeout=PATIENCE, polling_interval=1, **options
    )


def test_a_grid_is_searched_and_read_back(optimizer, client):
    given, seen = template(train, lr="unused", offset=10), []
    name = optimizer.optimize(
        given,
        search_space={"lr": Search.choice([0.5, 0.25]), "depth": Search.choice([3])},
        objectives=[Objective("loss"), Objective("depth")],
        algorithm=GridSearch(),
        trial_config=TrialConfig(parallel_trials=2),
    )
    job = wait(optimizer, name, callbacks=[seen.append])

    assert given.trainer.func_args == {"lr": "unused", "offset": 10}
    assert (job.status, job.algorithm, seen[-1]) == ("Complete", GridSearch(), job)
    assert job.objectives == [Objective("loss"), Objective("depth")]
    assert job.search_space["lr"].choices == ["0.5", "0.25"]
    assert [trial.trainjob.status for trial in job.trials] == ["Complete"] * 2
    best = optimizer.get_best_results(name)
    assert best.parameters == {"lr": "0.25", "depth": "3"}
    assert [(m.name, m.min, m.max, m.latest) for m in best.metrics] == [
        ("loss", "10.25", "12.25", "11.25"),
        ("depth", "3.0", "3.0", "3.0"),
    ]
    assert "loss=10.25 depth=3" in optimizer.get_job_logs(name)
    assert "loss=10.5 depth=3" in optimizer.get_job_logs(name, job.trials[0].name)
    where = ["-n", client.backend.namespace]
    cli("run", *where, "--name", "no-trial", "-l", f"sweep={name}", "--", "true")
    involved = {event.involved_object_name for event in optimizer.get_job_events(name)}
    assert involved == {trial.name for trial in job.trials}
    assert optimizer.list_jobs() == [job]

    optimizer.delete_job(name)
    assert optimizer.list_jobs() == []
    assert cli("list", *where, "-o", "name").split() == ["no-trial"]
    with pytest.raises(RuntimeError, match="not found"):
        optimizer.get_job(name)


def test_too_many_failures_fail_the_search(optimizer):
    name = optimizer.optimize(
        template(crash),
        search_space={"lr": Search.loguniform(1e-5, 1e-1)},
        algorithm=RandomSearch(random_state=7),
        trial_config=TrialConfig(num_trials=4, max_failed_trials=1),
    )
    with pytest.raises(RuntimeError, match="more than 1 of its trials failed"):
        wait(optimizer, name)
    assert optimizer.get_best_results(name) is None
    assert optimizer.get_job(name).algorithm == RandomSearch(random_state=7)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "Search space must be set"),
        ({"lr": [1, 2]}, "use Search.uniform"),
        ({"lr": Search.uniform(2, 1)}, "lower end first"),
        ({"lr": Search.loguniform(0, 1)}, "above 0"),
    ],
)
def test_an_impossible_search_is_refused(optimizer, space, message):
    with pytest.raises(ValueError, match=message):
        optimizer.optimize(template(train), search_space=space)
    assert optimizer.list_jobs() == []
