"""Fills a job's dataset or model folder in a pod, with the libraries of Kubeflow's initializer image.

That image's own program takes no revision, drops files by their extension, and succeeds with nothing.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shutil
import sys
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

# A source's keys by their paths in the job's folder, and what saves one key under a folder.
Source = tuple[dict[str, str], Callable[[str, Path], Path]]

# The names that Hugging Face's converters, and Meta, give to other copies of a whole model.
COPIES = (
    "pytorch_model.bin*",
    "pytorch_model-*-of-*.bin",
    "tf_model*.h5*",
    "flax_model*.msgpack*",
    "rust_model.ot",
    "model.onnx*",
    "onnx/model*.onnx*",
    "onnx/??coder_*model*.onnx*",
    "openvino/openvino_model*",
    "coreml/*_model.mlpackage/*",
    "original/consolidated.*",
)
CHUNK = 8 << 20


def setting(*names: str) -> str:
    return next((os.environ[name] for name in names if os.environ.get(name)), "")


def under(keys: list[str], prefix: str, strip: bool) -> dict[str, str]:
    """Pick the file of that name, or the files in that folder."""
    folder = prefix.rstrip("/") + "/" if prefix else ""
    found = {key.removeprefix(folder): key for key in keys if key.startswith(folder)}
    if not found and prefix in keys:
        found = {PurePosixPath(prefix).name: prefix}
    return found if strip else {key: key for key in found.values()}


def from_hub(place: dict[str, str], kind: str) -> Source:
    token = setting("ACCESS_TOKEN", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN") or None
    api = import_module("huggingface_hub").HfApi(token=token)
    repo = {"repo_id": place["repo"], "repo_type": place["type"]}
    repo["revision"] = api.repo_info(**repo, revision=place["revision"]).sha
    print(f"{place['repo']} is at {repo['revision']}")

    def save(key: str, folder: Path) -> Path:
        return Path(api.hf_hub_download(**repo, filename=key, local_dir=folder))

    return under(api.list_repo_files(**repo), place["path"], kind == "model"), save


def from_s3(uri: str) -> Source:
    opendal = import_module("opendal")
    bucket, _, prefix = uri.partition("://")[2].partition("/")
    options = {
        "endpoint": setting("ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
        "region": setting("REGION", "AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1",
        "access_key_id": setting("ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID"),
        "secret_access_key": setting("SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY"),
        "session_token": setting("AWS_SESSION_TOKEN"),
        "role_arn": setting("ROLE_ARN"),
    }
    if setting("AWS_REQUEST_PAYER").lower() in ("requester", "true"):
        options["enable_request_payer"] = "true"
    identities = ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
    if setting("AWS_EC2_METADATA_DISABLED").lower() != "false":
        options["disable_ec2_metadata"] = "true"
        if not options["access_key_id"] and not setting(*identities):
            options["allow_anonymous"] = "true"
    given = {name: value for name, value in options.items() if value}
    operator = opendal.Operator("s3", bucket=bucket, **given)
    operator = operator.layer(opendal.layers.RetryLayer())
    keys = [entry.path for entry in operator.list(prefix or "/", recursive=True)]

    def save(key: str, folder: Path) -> Path:
        file = folder / hashlib.sha256(key.encode()).hexdigest()
        with operator.open(key, "rb") as reader, file.open("wb") as writer:
            shutil.copyfileobj(reader, writer, CHUNK)
        return file

    return under([key for key in keys if not key.endswith("/")], prefix, True), save


def from_web(uri: str) -> Source:
    url = urlsplit(uri)
    login, _, host = url.netloc.rpartition("@")
    request = urllib.request.Request(url._replace(netloc=host, fragment="").geturl())
    if login:
        user, _, password = login.partition(":")
        basic = base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
        request.add_unredirected_header("Authorization", "Basic " + basic)

    def save(key: str, folder: Path) -> Path:
        with urllib.request.urlopen(request, timeout=60) as reply:
            with (folder / key).open("wb") as writer:
                shutil.copyfileobj(reply, writer, CHUNK)
            if reply.length:
                sys.exit(f"handcar: the download of {key} was cut short")
        wanted = url.fragment.lower().removeprefix("sha256=")
        if wanted and sha256(folder / key) != wanted:
            sys.exit(f"handcar: {key} does not have the SHA-256 that its URL states")
        return folder / key

    name = unquote(url.path).rpartition("/")[2] or "download"
    return {name: name}, save


def sha256(file: Path) -> str:
    with file.open("rb") as reader:
        return hashlib.file_digest(reader, "sha256").hexdigest()


def ignored(names: tuple[str, str], patterns: list[str]) -> bool:
    globs = [p.removeprefix("./") + ("*" if p.endswith("/") else "") for p in patterns]
    return any(fnmatchcase(name, glob) for name in names for glob in globs)


def other_copies(paths: list[str]) -> list[str]:
    """Name the weights that a model's safetensors plainly repeat. In doubt, a file is kept."""
    if not any(fnmatchcase(path, "model*.safetensors") for path in paths):
        return []
    return [path for path in paths if any(fnmatchcase(path, glob) for glob in COPIES)]


def choose(found: dict[str, str], order: dict[str, Any], kind: str) -> dict[str, str]:
    if "only" in order:
        return {path: found[path] for path in order["only"] if path in found}
    patterns = order.get("ignore", [])
    chosen = {p: key for p, key in found.items() if not ignored((p, key), patterns)}
    if kind == "model" and "hub" in order:
        for path in other_copies(list(chosen)):
            print(f"leaving out {chosen.pop(path)}, another copy of the weights")
    return chosen


def main(kind: str) -> None:
    launch = json.loads((Path(__file__).parent / "launch.json").read_text())
    order, uri = launch["fetches"][kind], os.environ["STORAGE_URI"].strip()
    folder = Path(os.environ["HANDCAR_" + kind.upper()])
    done = folder.with_name(f".{kind}-fetched")
    if done.exists():
        print(f"the {kind} stays as an earlier attempt fetched it")
        return
    if "hub" in order:
        found, save = from_hub(order["hub"], kind)
    else:
        found, save = from_s3(uri) if uri.lower().startswith("s3:") else from_web(uri)
    chosen = choose(found, order, kind)
    if not chosen:
        sys.exit(f"handcar: the {kind} has no files; check its URI and --ignore")
    for path in chosen:
        if path.startswith("/") or ".." in path.split("/"):
            sys.exit(f"handcar: the file name {path!r} leads out of its folder")

    staging = folder / ".handcar-partial"
    staging.mkdir(parents=True, exist_ok=True)

    def fetch(path: str) -> None:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        save(chosen[path], staging).replace(folder / path)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fetch, chosen))
    shutil.rmtree(staging)
    if "digest" in order:
        lines = sorted(f"{sha256(folder / path)} {path}\n".encode() for path in chosen)
        if hashlib.sha256(b"".join(lines)).hexdigest() != order["digest"]:
            sys.exit(
                f"handcar: the {kind} is no longer what the recorded job had; "
                f"give --{kind} again to take it as it is now"
            )
    done.touch()
    print(f"fetched the {kind}: {len(chosen)} in all")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except Exception as error:  # noqa: BLE001 (a library's traceback would bury the cause)
        sys.exit(f"handcar: cannot fetch the {sys.argv[1]}: {error}")
