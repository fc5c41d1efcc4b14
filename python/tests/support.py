"""The command line, manifests and a loopback server for the tests."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

REPOSITORY = Path(__file__).resolve().parents[2]
PATIENCE = 300


def run(*command, **options):
    """Requires success, and returns standard output."""
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def cli(*args, stdin=""):
    return run("handcar", *args, input=stdin, timeout=PATIENCE)


def python(*args, **options):
    """Runs another interpreter that can import handcar."""
    env = os.environ | {"PYTHONPATH": str(REPOSITORY / "python")}
    return run(sys.executable, *args, env=env, timeout=PATIENCE, **options)


def reference(client, name):
    return f"{client.backend.namespace}/{name}"


def record(client, name):
    return json.loads(cli("get", reference(client, name), "-o", "json"))


def finish(client, name):
    """Requires the job to complete, and returns what its first node printed."""
    client.wait_for_job_status(name, timeout=PATIENCE)
    return list(client.get_job_logs(name))


def apply(namespace, *objects):
    cli("apply", "-n", namespace, "-f", "-", stdin=json.dumps(objects))


def runtime(name, framework, packages=(), nodes=1, **container):
    role = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    pod = {"spec": {"containers": [{"name": "node", **container}]}}
    step = {"metadata": {"labels": role}, "spec": {"template": pod}}
    policy = {"torch": {}} if framework.startswith("torch") else {}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainingRuntime",
        "metadata": {
            "name": name,
            "labels": {"trainer.kubeflow.org/framework": framework},
            "annotations": {"handcar.dev/packages": "\n".join(packages)},
        },
        "spec": {
            "mlPolicy": {"numNodes": nodes, **policy},
            "template": {
                "spec": {"replicatedJobs": [{"name": "node", "template": step}]}
            },
        },
    }


def files_holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


class Server(ThreadingHTTPServer):
    """Answers from a table of paths: enough for a package index, a Hub and an S3 bucket."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.authorizations = {}, set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_package(self, index, name, source):
        wheel, info = io.BytesIO(), f"{name}-1.0.dist-info"
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{name}.py", source)
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
            archive.writestr(f"{info}/METADATA", metadata)
            tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            archive.writestr(f"{info}/WHEEL", tags)
            archive.writestr(f"{info}/RECORD", "")
        file, content = f"{name}-1.0-py3-none-any.whl", wheel.getvalue()
        link = f"{file}#sha256={hashlib.sha256(content).hexdigest()}"
        self.pages[f"/{index}/{name}/"] = f'<a href="{link}">{file}</a>'.encode()
        self.pages[f"/{index}/{name}/{file}"] = content

    def add_repository(self, kind, name, files):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        prefix, tree = "/datasets" if kind == "datasets" else "", []
        for path, content in files.items():
            oid = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
            tree.append(
                {"type": "file", "path": path, "size": len(content), "oid": oid}
            )
            self.pages[f"{prefix}/{name}/resolve/{commit}/{path}"] = content
        api = f"/api/{kind}/{name}"
        self.pages[f"{api}/revision/main"] = json.dumps({"sha": commit}).encode()
        self.pages[f"{api}/tree/{commit}"] = json.dumps(tree).encode()

    def add_bucket(self, name, objects):
        listing = ""
        for key, content in objects.items():
            self.pages[f"/{name}/{key}"] = content
            listing += (
                f"<Contents><Key>{key}</Key><Size>{len(content)}</Size>"
                f"<ETag>{etag(content)}</ETag></Contents>"
            )
        page = f"<ListBucketResult>{listing}</ListBucketResult>".encode()
        self.pages[f"/{name}"] = self.pages[f"/{name}/"] = page


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.authorizations.add(self.headers.get("Authorization", ""))
        page = self.server.pages.get(urlsplit(self.path).path)
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page or b"")))
        self.send_header("ETag", etag(page or b""))
        self.end_headers()
        return page or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass
