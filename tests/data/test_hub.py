"""`hf://` against a stand-in for the Hub on loopback, which answers only what a download asks."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from tests.data.layouts import random_columns, write_lerobot

COMMIT = "a" * 40


@pytest.fixture
def hub(cli, tmp_path):
    """Serves lab/arm, and yields the server, whose `downloads` lists the files that were sent."""
    root = write_lerobot(tmp_path / "arm", random_columns(), codec="libx264")
    paths = filter(Path.is_file, root.rglob("*"))
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    blobs = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
    tree = [{"type": "file", "path": k, "size": len(x), "oid": blobs[k]} for k, x in files.items()]
    facts = {"id": "lab/arm", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlparse(self.path).path)
            name = path.removeprefix(f"/datasets/lab/arm/resolve/{COMMIT}/")
            is_api = path.startswith("/api/datasets/lab/arm")
            body = json.dumps(tree if "/tree/" in path else facts).encode() if is_api else None
            body = files.get(name, body)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{blobs.get(name)}"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body or b"")
                server.downloads += [name] * (name in files)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cli.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        cli.environ |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        cli.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        yield server
        server.shutdown()


def test_a_data_set_is_downloaded_once_and_then_serves_offline(cli, hub):
    job = ["env=none", "algo=bc", "data.path=hf://datasets/lab/arm", "steps=2"]
    assert f"at commit {COMMIT}" in cli.ok("train", *job, "run_dir=run").stdout
    cli.ok("train", "resume=run", "steps=4")
    assert len(hub.downloads) == len(set(hub.downloads)) == 5  # and none of the videos
    cli.environ["HF_HUB_OFFLINE"] = "1"
    cli.ok("eval", "checkpoint=run")


def test_only_the_videos_that_are_used_are_downloaded(cli, hub):
    job = ["env=none", "algo=bc", "data.path=hf://datasets/lab/arm", "data.exclude=[1]", "steps=1"]
    frames = ["algo.frames=true", "algo.image_size=24", "algo.batch_size=2", "algo.net_arch=[8]"]
    cli.ok("train", *job, *frames, "run_dir=run")
    assert sorted(name[-5:] for name in hub.downloads if ".mp4" in name) == ["0.mp4", "2.mp4"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("datasets/lab/leg", "lab/leg cannot be downloaded"), ("lab/arm", "hf://datasets/OWNER/NAME")],
)
def test_a_wrong_name_is_refused(cli, hub, name, cause):
    assert cause in cli.refused("stats", f"data.path=hf://{name}")
