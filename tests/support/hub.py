"""A stand-in for the Hugging Face Hub, on this machine."""

import contextlib
import hashlib
import http.server
import json
import threading
from pathlib import Path

COMMIT = "1" * 40


class Handler(http.server.BaseHTTPRequestHandler):
    def repository(self):
        return next((name for name in self.server.repositories if f"/{name}" in self.path), None)

    def answer(self):
        path, name = self.path.partition("?")[0], self.repository()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not name:
            return None
        files = self.server.repositories[name]
        if "/resolve/" in path:
            return files.get(path.partition("/resolve/")[2].partition("/")[2])
        if "/tree/" in path or "/paths-info/" in path:
            found = [
                {"type": "file", "path": n, "size": len(x), "oid": n} for n, x in files.items()
            ]
        else:
            found = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
        return json.dumps(found).encode()

    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.answer()
        self.send_response(404 if body is None else 200)
        self.send_header("X-Error-Code", "EntryNotFound" if self.repository() else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body if body and self.command != "HEAD" else b"")

    do_HEAD = do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(repositories):
    """Each has a dict of files. Gives a client's environment, and the paths that it asks for."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.requests = repositories, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {
            "HF_ENDPOINT": address,
            "http_proxy": address,  # datasets also asks a host whose name it derives from that one
            "HF_HOME": str(Path("home").absolute()),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        try:
            yield environment, server.requests
        finally:
            server.shutdown()
