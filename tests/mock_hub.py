"""A Hugging Face hub on loopback, with the faults of real networks.

    with MockHub() as hub:
        hub.add_repo("acme/tiny-GGUF", {"tiny-Q8_0.gguf": data})    # or hub.add_folder(name, path)
        run(["burro", "run", "hf.co/acme/tiny-GGUF"], env=os.environ | hub.environment)

A second MockHub can serve as the file host that downloads are redirected to, or as an HTTP proxy.
"""

import hashlib
import json
import select
import socket
import ssl
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

PIECE = 1 << 16


@dataclass
class Repo:
    files: dict[str, bytes]
    private: bool = False  # hidden without the hub's token
    gated: bool = False  # listed, but its files need the hub's token
    overrides: dict[str, dict] = field(default_factory=dict)  # false claims in the listing, by path

    def __post_init__(self):
        self.entries = [describe(path, data) for path, data in self.files.items()]
        self.commit = hashlib.sha1(json.dumps(self.entries).encode()).hexdigest()


@dataclass
class Fault:
    """What goes wrong with one download."""

    drop_after: int | None = None  # bytes sent before the connection is closed
    stall_after: int | None = None  # bytes sent before the server falls silent
    ignore_range: bool = False
    status: int | None = None
    headers: dict[str, str | None] = field(default_factory=dict)  # replaced, or removed if None
    body: bytes | None = None  # in place of the file


@dataclass
class Request:
    target: str  # a whole URL if the server was used as a proxy
    headers: dict[str, str]  # names in lower case


def describe(path, data):
    entry = {"type": "file", "path": path, "size": len(data)}
    if path.lower().endswith((".gguf", ".safetensors")):
        return entry | {"oid": "0" * 40, "lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}}
    return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}


class MockHub:
    def __init__(self, certificate: Path | None = None):
        """`certificate` is a PEM file with its key, which makes the hub speak HTTPS."""
        self.repos: dict[str, Repo] = {}
        self.requests: list[Request] = []
        self.faults: dict[str, deque[Fault]] = defaultdict(deque)  # by file name; each is used once
        self.token = "hf_mocktoken"
        self.page_size = 1000
        self.next_page: str | None = None  # a link that every page of a listing gives
        self.files_url: str | None = None  # where downloads are redirected
        self.tunnel_to: MockHub | None = None  # where CONNECT leads, whatever host it names
        self.seconds_per_piece = 0.0  # slows downloads; a piece is 64 KiB
        self.closing = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.port = self.server.server_port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    @property
    def environment(self):
        """Points burro at this hub, past any proxy and without the user's own token."""
        return {"HF_ENDPOINT": self.url, "HF_TOKEN": "", "HF_TOKEN_PATH": "/nonexistent", "no_proxy": "127.0.0.1"}

    def add_repo(self, name, files, **options):
        self.repos[name.lower()] = repo = Repo(dict(files), **options)
        return repo

    def add_folder(self, name, folder, **options):
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return self.add_repo(name, files, **options)

    def fail(self, file_name, *faults):
        self.faults[file_name].extend(faults)

    def redirect_files_to(self, other, url=None):
        other.repos = self.repos
        self.files_url = url or other.url

    @property
    def downloads(self):
        """The path and Range header of each request for a file."""
        return [
            (unquote(request.target.split("/resolve/")[1][41:]), request.headers.get("range"))
            for request in self.requests
            if "/resolve/" in request.target
        ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        try:
            super().handle()
        except OSError:  # the client hung up, as it should after many of the faults
            self.close_connection = True

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code, message):
        self.reply(status, {"X-Error-Code": code, "X-Error-Message": message}, json.dumps({"error": message}).encode())

    def record(self):
        self.hub = self.server.hub
        self.hub.requests.append(Request(self.path, {name.lower(): value for name, value in self.headers.items()}))
        return self.hub

    def do_CONNECT(self):
        target = self.record().tunnel_to
        self.reply(200 if target else 403, {})
        self.close_connection = True
        if not target:
            return
        with socket.create_connection(("127.0.0.1", target.port)) as far:
            across = {self.connection: far, far: self.connection}
            while data := (ready := select.select(across, [], [])[0][0]).recv(PIECE):
                across[ready].sendall(data)

    def do_GET(self):
        hub = self.record()
        url = urlsplit(self.path)
        parts = url.path.removeprefix("/api/models").removeprefix("/signed").strip("/").split("/")
        name, route = "/".join(parts[:2]), parts[2:]
        repo = hub.repos.get(name.lower())
        credentials = self.headers["Authorization"]
        signed = url.path.startswith("/signed/")
        allowed = signed or credentials == f"Bearer {hub.token}"

        if credentials and not allowed:
            self.refuse(401, None, "Invalid credentials in Authorization header")
        elif repo is None or (repo.private and not allowed):
            self.refuse(404 if allowed else 401, "RepoNotFound" if allowed else None, "Invalid username or password.")
        elif not route:
            info = {"id": name, "sha": repo.commit, "gated": repo.gated and "manual"}
            self.reply(200, {}, json.dumps(info).encode())
        elif route[1] != repo.commit:
            self.refuse(404, "RevisionNotFound", "Invalid rev id")
        elif route[0] == "tree":
            self.send_listing(repo, url)
        elif repo.gated and not allowed:
            self.refuse(401, "GatedRepo", "Access to this model is restricted.")
        elif hub.files_url and not signed:
            self.reply(302, {"Location": f"{hub.files_url}/signed{url.path}"}, b"Found. Redirecting")
        elif (path := unquote("/".join(route[2:]))) not in repo.files:
            self.refuse(404, "EntryNotFound", "Entry not found")
        else:
            faults = hub.faults[path.rsplit("/")[-1]]
            self.send_file(repo.files[path], faults.popleft() if faults else Fault())

    def send_listing(self, repo, url):
        query = parse_qs(url.query)
        folders = {path.rsplit("/", 1)[0] for path in repo.files if "/" in path}
        entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)]
        entries += [entry | repo.overrides.get(entry["path"], {}) for entry in repo.entries]
        if query.get("recursive") != ["true"]:
            entries = [entry for entry in entries if "/" not in entry["path"]]
        start = int(query.get("cursor", ["0"])[0])
        end = start + self.hub.page_size
        link = self.hub.next_page
        if link is None and end < len(entries):
            origin = f"{urlsplit(self.hub.url).scheme}://{self.headers['Host']}"
            link = f"{origin}{quote(url.path)}?recursive=true&cursor={end}"
        self.reply(200, {"Link": link and f'<{link}>; rel="next"'}, json.dumps(entries[start:end]).encode())

    def send_file(self, data, fault):
        if fault.status:
            self.reply(fault.status, fault.headers)
            return
        body = memoryview(data if fault.body is None else fault.body)
        status, headers = 200, {}
        if self.headers["Range"] and not fault.ignore_range:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            status, headers = 206, {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            body = body[start:]
        self.reply(status, {"Content-Length": str(len(body))} | headers | fault.headers)

        sent = body[: fault.drop_after][: fault.stall_after]
        for start in range(0, len(sent), PIECE):
            self.wfile.write(sent[start : start + PIECE])
            if self.hub.seconds_per_piece:
                time.sleep(self.hub.seconds_per_piece)
        if fault.stall_after is not None:
            self.hub.closing.wait()
        self.close_connection = len(sent) < len(body) or "Content-Length" in fault.headers
