"""What train() accepts, and what the function then sees."""

import json
import re
from pathlib import Path

import handcar
import pytest
from handcar import CustomTrainer, CustomTrainerContainer, Initializer, manifest
from kubeflow.trainer import options
from support import apply, cli, files_holding, finish, record, reference, runtime


def nothing():
    pass


def test_source_arguments_and_variables_arrive_intact(client):
    def show(first, second):
        import json
        import os

        own = """$HOME `id` $(PATH) $$ \\n \\\\ é
EOM
        indented"""
        print(json.dumps([own, first, second, os.environ["TEXT"]]))

    text = "$HOME `id` $(PATH) $$ \\ ' \" \n 模型 🚂"
    arguments = {"second": {"k": [1.5, None]}, "first": text}
    trainer = CustomTrainer(func=show, func_args=arguments, env={"TEXT": text})
    (line,) = finish(client, client.train(trainer=trainer))
    own = "$HOME `id` $(PATH) $$ \\n \\\\ é\nEOM\n        indented"
    assert json.loads(line) == [own, text, {"k": [1.5, None]}, text]


def test_a_function_runs_from_a_real_file(client):
    def train(depth=0):
        import inspect
        import multiprocessing

        if depth:
            return inspect.getsource(train).split()[0]
        with multiprocessing.get_context("spawn").Pool(1) as workers:
            raise KeyError(workers.apply(train, [1]))

    name = client.train(trainer=CustomTrainer(func=train))
    client.wait_for_job_status(name, {"Failed"})
    log = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(client.get_job_logs(name)))
    assert "raise KeyError(workers.apply" in log and log.endswith("KeyError: 'def'")


def test_a_torch_runtime_starts_every_rank_itself(client):
    def show():
        import os

        os.write(1, "{RANK}/{WORLD_SIZE}\n".format_map(os.environ).encode())

    trainer = CustomTrainer(func=show, num_nodes=2, resources_per_node={"cpu": 2})
    job = client.wait_for_job_status(client.train(trainer=trainer))
    assert {
        (step.name, step.device, step.device_count): sorted(
            client.get_job_logs(job.name, step=step.name)
        )
        for step in job.steps
    } == {
        ("node-0", "cpu", "2"): ["0/4", "1/4"],
        ("node-1", "cpu", "2"): ["2/4", "3/4"],
    }


def test_a_function_that_states_no_resources_takes_a_gpu(monkeypatch, tmp_path):
    def show():
        import os

        print(repr(os.environ["CUDA_VISIBLE_DEVICES"]))

    monkeypatch.setenv("HANDCAR_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cli("config", "set", "gpus", "63")
    client = handcar.TrainerClient()
    assert finish(client, client.train("python", None, CustomTrainer(show))) == ["'63'"]
    trainer = CustomTrainer(show, resources_per_node={"cpu": 0.5})
    with pytest.warns(UserWarning, match="no GPU"):
        assert finish(client, client.train("python", None, trainer)) == ["''"]


def test_packages_come_from_the_users_mirror_unless_an_index_is_named(client, mirror):
    def show():
        import tinylib

        print(tinylib.ORIGIN)

    for index in ("mirror", "named"):
        mirror.add_package(index, "tinylib", f"ORIGIN = {index!r}")
    trainer = CustomTrainer(func=show, packages_to_install=["tinylib"])
    assert finish(client, client.train(trainer=trainer)) == ["mirror"]
    trainer.pip_index_urls = [mirror.url + "/named/"]
    assert finish(client, client.train(trainer=trainer)) == ["named"]


def test_a_failed_installation_shows_as_the_nodes_failure(client, mirror):
    name = client.train(trainer=CustomTrainer(nothing, packages_to_install=["absent"]))
    assert "absent" in "".join(client.get_job_logs(name, follow=True))
    steps = client.get_job(name).steps
    assert [(step.name, step.status) for step in steps] == [("node-0", "Failed")]


def show_inputs():
    import os

    for folder in ("/workspace/dataset", "/workspace/model"):
        print(*sorted(os.listdir(folder)))


def test_hub_inputs_are_in_place_and_their_token_goes_with_the_job(
    client, server, monkeypatch, home
):
    token = "hf_$ecret0123456789"
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    server.add_repository("datasets", "org/data", {"a.csv": b"1", "b.log": b"2"})
    weights = {"config.json": b"{}", "pytorch_model.bin": b"weights"}
    server.add_repository("models", "org/model", weights)
    initializer = Initializer(
        handcar.HuggingFaceDatasetInitializer("hf://org/data", ["*.log"], token),
        handcar.HuggingFaceModelInitializer("hf://org/model", access_token=token),
    )
    name = client.train(initializer=initializer, trainer=CustomTrainer(show_inputs))
    expected = ["a.csv", "config.json pytorch_model.bin"]
    assert finish(client, name) == expected
    assert server.authorizations == {"Bearer " + token}
    steps = [step.name for step in client.get_job(name).steps]
    assert steps == ["dataset-initializer", "model-initializer", "node-0"]

    again = cli("rerun", "-d", reference(client, name)).strip()
    assert finish(client, again) == expected
    assert {path.name for path in files_holding(home, token)} == {"order.json"}
    client.delete_job(name)
    client.delete_job(again)
    assert files_holding(home, token) == []


def test_a_pattern_added_to_a_models_default_ones_is_the_only_one_sent():
    model = handcar.HuggingFaceModelInitializer("hf://org/model")
    model.ignore_patterns.append("*.md")
    try:
        job, *_ = manifest.documents({}, "any", Initializer(model=model), None)
    finally:
        model.ignore_patterns.pop()
    sent = job["spec"]["initializer"]["model"]["env"]
    assert sent == [{"name": "IGNORE_PATTERNS", "value": "*.md"}]


def test_s3_and_local_inputs_are_in_place(client, server, project):
    server.add_bucket("bucket", {"run/weights.pt": b"weights"})
    (project / "data $(HOME) $$").mkdir()
    (project / "data $(HOME) $$" / "rows.csv").write_text("1")
    model = handcar.S3ModelInitializer(
        "s3://bucket/run", endpoint=server.url, access_key_id="KEYID", region="here"
    )
    model.secret_access_key = "secret-0123456789"
    initializer = Initializer(dataset=Path("data $(HOME) $$"), model=model)
    name = client.train(initializer=initializer, trainer=CustomTrainer(show_inputs))
    assert finish(client, name) == ["rows.csv", "weights.pt"]
    assert server.authorizations
    assert all(re.search("KEYID/.*/here/", text) for text in server.authorizations)


def test_a_key_among_the_arguments_reaches_the_function_but_no_record(client, home):
    def show(hf_token):
        print(hf_token[::-1])

    token = "hf_AbCdEf0123456789xyz"
    name = client.train(trainer=CustomTrainer(show, {"hf_token": token}))
    assert finish(client, name) == [token[::-1]]
    holders = {path.name for path in files_holding(home, token)}
    assert holders == {"order.json", "function-show.py"}


def test_a_script_that_spells_out_a_token_is_not_stored(client, project, home):
    token = "hf_SpeltOut0123456789"
    for file in ("submit.py", "submit.ipynb"):
        (project / file).write_text(f"ACCESS = '{token}'")
    name = client.train(trainer=CustomTrainer(nothing, env={"HF_TOKEN": token}))
    finish(client, name)
    holders = files_holding(home, token)
    assert holders and all(name in path.parts for path in holders)
    client.delete_job(name)
    assert files_holding(home, token) == []


def test_options_take_effect_and_cluster_only_fields_are_named(client):
    with pytest.warns(UserWarning, match="only on a cluster.*spec.trainer.image"):
        name = client.train(
            trainer=CustomTrainerContainer(image="trainer:1", env={"WORD": "two"}),
            options=[
                options.Name("named"),
                options.Labels({"team": "vision"}),
                options.Annotations({"note": "any", "handcar.dev/priority": "4"}),
                options.TrainerCommand(["echo"]),
                options.TrainerArgs(["one", "$(WORD)"]),
            ],
        )
    assert (name, finish(client, name)) == ("named", ["one two"])
    job = record(client, name)
    assert (job["labels"], job["priority"]) == ({"team": "vision"}, 4)
    with pytest.raises(RuntimeError, match="taken"):
        client.train(trainer=CustomTrainer(nothing), options=[options.Name("named")])


def test_torchtune_gets_its_recipe_and_arguments(client, project):
    tune = "torchtune-qwen2.5-1.5b"
    command = ["tune", "run", "output_dir=/workspace/output"]
    apply(client.backend.namespace, runtime(tune, "torchtune", command=command))
    (project / "rows.json").write_text("[]")
    config = handcar.TorchTuneConfig(epochs=2, peft_config=handcar.LoraConfig())
    name = client.train(
        tune,
        Initializer(dataset="rows.json"),
        handcar.BuiltinTrainer(config),
        [options.TrainerArgs(["seed=1"])],
    )
    assert " ".join(record(client, name)["command"]) == (
        "tune run lora_finetune_single_device --config qwen2_5/1.5B_lora_single_device "
        "output_dir=/workspace/output device=cpu dataset.data_dir=/workspace/dataset "
        "epochs=2 model.lora_attn_modules=[q_proj,v_proj,output_proj] seed=1"
    )


@pytest.mark.parametrize(
    ("uri", "setting"),
    [
        ("hf://org/data", "data_dir=/workspace/dataset"),
        ("hf://org/data/en/a.json", "data_files=/workspace/dataset/en/a.json"),
        ("hf://datasets/org/data/en", "data_dir=/workspace/dataset/en"),
        ("hf://org/data/en@v1.0", "data_dir=/workspace/dataset/en"),
        ("hf://org/data@refs/pr/3/en", "data_dir=/workspace/dataset/en"),
    ],
)
def test_torchtune_reads_the_part_of_a_hub_dataset_that_is_fetched(uri, setting):
    trainer = handcar.BuiltinTrainer(handcar.TorchTuneConfig())
    for dataset in (uri, handcar.HuggingFaceDatasetInitializer(uri)):
        job, *_ = manifest.documents({}, "any", Initializer(dataset), trainer)
        assert job["spec"]["trainer"]["args"] == ["dataset." + setting]


def test_what_cannot_run_here_is_refused_before_a_job_exists(client):
    def refused(message, **arguments):
        with pytest.raises(ValueError, match=message):
            client.train(**{"trainer": CustomTrainer(nothing)} | arguments)

    refused("runs no containers", trainer=CustomTrainerContainer(image="trainer:1"))
    cache = handcar.DataCacheInitializer("cache://a/b", "s3://meta", 2)
    refused("needs a cluster", initializer=Initializer(dataset=cache))
    refused("absent", initializer=Initializer(model="absent"))
    refused("CustomTrainer can't", runtime="torchtune-llama3.2-1b")
    refused("BuiltinTrainer can't", trainer=handcar.BuiltinTrainer(None))
    refused("made with def", trainer=CustomTrainer(lambda: None))
    refused("'path'.*literal", trainer=CustomTrainer(nothing, {"path": Path()}))
    refused("in a list", trainer=CustomTrainer(nothing, packages_to_install="numpy"))
    misspelt = CustomTrainer(nothing, resources_per_node={"memroy": "1Gi"})
    refused('did you mean "memory"', trainer=misspelt)
    refused("1 GPU", trainer=CustomTrainer(nothing, resources_per_node={"gpu": 1}))
    refused("cannot name a job", options=[options.Name("Not A Name")])
    assert client.list_jobs() == []

    with pytest.raises(ValueError, match="runs no containers"):
        handcar.TrainerClient(handcar.ContainerBackendConfig())
    with pytest.raises(ValueError, match="names a cluster"):
        handcar.TrainerClient(handcar.KubernetesBackendConfig(context="production"))


@pytest.mark.parametrize("place", ["home", "root"])
def test_a_function_runs_from_a_folder_too_large_to_copy(
    client, project, monkeypatch, place
):
    def write():
        import os

        print(os.listdir())
        open("result.txt", "w").close()

    (project / "diary.txt").write_text("private")
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.chdir(project if place == "home" else "/")
    with pytest.warns(UserWarning, match="starts in an empty folder"):
        name = client.train(trainer=CustomTrainer(write))
    assert finish(client, name) == ["[]"]
    assert "result.txt" in cli("outputs", reference(client, name))
    assert finish(client, cli("rerun", "-d", reference(client, name)).strip()) == ["[]"]


def test_a_function_travels_with_its_job(client, monkeypatch, tmp_path):
    def say(word):
        print(word)

    words = ("one", "two")
    names = [
        client.train("python", None, CustomTrainer(say, {"word": w})) for w in words
    ]
    assert [finish(client, name) for name in names] == [["one"], ["two"]]
    first, second = (reference(client, name) for name in names)
    assert "+    say(**{'word': 'two'})" in cli("diff", first, second)

    cli("export", first, "--to", archive := tmp_path / "job.tar")
    monkeypatch.setenv("HANDCAR_HOME", str(tmp_path / "elsewhere"))
    cli("config", "set", "gpus", "none")
    assert cli("rerun", cli("import", archive).strip()) == "one\n"
