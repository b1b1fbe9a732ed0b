"""How each contender is started and asked. All get the same threads, context and number of requests at once."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import peers
from compare import physical_cores

from everything import stock

BURRO = peers.ROOT / "build" / "burro"
PATIENCE = 150
Body = dict[str, Any]


class RefusedError(Exception):
    """The contender lacks what a row asks of it, or fails at it."""


@dataclass(frozen=True)
class Client:
    port: int
    model: str
    environment: dict[str, str]

    def send(self, path: str, body: Body | None = None) -> bytes:
        data = None if body is None else json.dumps({"model": self.model} | body)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request("POST" if data else "GET", path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        if response.status != 200:
            raise RefusedError(f"{response.status} {answer[:200]!r}")
        return answer

    def ask(self, path: str, body: Body) -> Any:
        return json.loads(self.send(path, body))


@dataclass(frozen=True)
class Needs:
    model: str
    context: int = 4096  # for each request
    clients: int = 1
    store: Path = stock.STORE


@dataclass(frozen=True)
class Program:
    name: str
    path: Path
    has_store: bool

    def words(self, needs: Needs, port: int) -> list[object]:
        if self.has_store:
            return ["serve"]
        sizes = ["-c", needs.context * needs.clients, "-np", needs.clients, "-t", physical_cores()]
        task = ["--embeddings", "-ub", 512] if needs.model == "embedder" else ["--jinja", "-fa", "on"]
        return ["-m", stock.weights(needs.model), "--host", "127.0.0.1", "--port", port, *sizes, *task]

    @contextmanager
    def serving(self, needs: Needs) -> Iterator[Client]:
        """From when it answers. One without a store has loaded its model by then."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w+") as log:
            environment = settings(needs, port, home)
            command = list(map(str, [self.path, *self.words(needs, port)]))
            with subprocess.Popen(command, env=environment, cwd=home, stdout=log, stderr=log) as server:
                try:
                    client = Client(port, needs.model, environment)
                    self.await_answer(client, server, Path(log.name))
                    yield client
                finally:
                    server.terminate()
                    with suppress(subprocess.TimeoutExpired):
                        server.wait(5)
                    server.kill()

    def await_answer(self, client: Client, server: subprocess.Popen[bytes], log: Path) -> None:
        while server.poll() is None:
            with suppress(OSError, RefusedError):
                client.send("/api/version" if self.has_store else "/health")
                return
            time.sleep(0.002)
        raise RefusedError(log.read_text(errors="replace")[-300:])

    def command(self, client: Client, *words: object) -> None:
        if not self.has_store:
            raise RefusedError("it has no such command")
        command = list(map(str, [self.path, *words]))
        subprocess.run(command, env=client.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def settings(needs: Needs, port: int, home: str) -> dict[str, str]:
    """Random weights repeat themselves, which would flatter speculation."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(needs.store),
        "OLLAMA_CONTEXT_LENGTH": str(needs.context),
        "OLLAMA_NUM_PARALLEL": str(needs.clients),
        "OLLAMA_MAX_LOADED_MODELS": "1",
        "OLLAMA_FLASH_ATTENTION": "1",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",
        "BURRO_DEVICE": "cpu",
        "BURRO_SPECULATION": "off",
        "BURRO_REGISTRY": "http://registry.invalid",
    }


NAMES = ["burro", "Ollama", *peers.PEERS]


def find(name: str) -> Program:
    if name in peers.PEERS:
        return Program(name, peers.build(name, targets=("llama-server",)) / "llama-server", has_store=False)
    return Program(name, BURRO if name == "burro" else stock.real_ollama.program(), has_store=True)
