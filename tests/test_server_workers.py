"""How `burro serve` starts, shares and stops its workers, and what happens when they or their clients die."""

import json
import os
import select
import signal
import socket
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest
from server_support import GREEDY, PATIENCE, Server, eventually, install, is_idle, process_status, spell

pytest_plugins = ["server_fixtures"]


@pytest.fixture
def blob(tmp_path, endless_model):
    weights = endless_model.read_bytes()
    install(tmp_path / "store", "other", weights + b"\0")
    return install(tmp_path / "store", "tiny", weights)


@pytest.fixture
def server(sanitized, tmp_path, blob):
    with Server(sanitized, tmp_path, OLLAMA_MAX_LOADED_MODELS="1") as running:
        yield running


def last_line(response):
    return json.loads(response.read().splitlines()[-1])


def test_load_and_unload(server):
    assert server.client.generate("tiny").done_reason == "load"
    (worker,) = server.workers
    server.ask(prompt="a", options=GREEDY | {"num_ctx": 100})
    assert server.client.chat("tiny").done_reason == "load"
    assert server.workers == [worker]
    eventually(lambda: is_idle(worker) and is_idle(server.process.pid))
    assert server.client.generate("tiny", keep_alive=0).done_reason == "unload"
    eventually(lambda: not server.workers)


def test_keep_alive_runs_from_the_end_of_the_last_request(sanitized, tmp_path, blob):
    with Server(sanitized, tmp_path, OLLAMA_KEEP_ALIVE="1h", BURRO_KEEP_ALIVE="0.01") as server:
        connection, response = server.start_endless()
        assert not any(json.loads(response.readline())["done"] for _ in range(100))
        connection.close()
        eventually(lambda: not server.workers)
        server.ask(prompt="a", keep_alive="-1m")
        (worker,) = server.workers
        eventually(lambda: is_idle(worker))
        server.ask(prompt="a", keep_alive="0h0.001m5ms")
        eventually(lambda: not server.workers)


def test_another_thread_count_reloads(server):
    server.ask(prompt="a")
    server.ask(prompt="a", options=GREEDY | {"num_thread": 1})
    (worker,) = server.workers
    assert b"--threads=1\0" in Path(f"/proc/{worker}/cmdline").read_bytes()
    server.ask(prompt="a")
    assert server.workers == [worker]


def test_a_model_waits_for_a_busy_one_to_finish(server):
    busy, response = server.start_endless()
    (first,) = server.workers
    body = {"model": "other", "prompt": "a", "options": GREEDY}
    impatient, patient = server.send("/api/generate", body), server.send("/api/generate", body)
    impatient.close()
    assert not any(json.loads(response.readline())["done"] for _ in range(50))
    assert not select.select([patient.sock], [], [], 0.2)[0] and server.workers == [first]
    busy.close()
    assert last_line(patient.getresponse())["eval_count"] == 8
    assert len(server.workers) == 1 and server.workers != [first]


@pytest.mark.parametrize("fields", [{"prompt": "a"}, {"prompt": "a", "stream": False}, {"prompt": "1" * 32000}])
def test_a_hang_up_stops_the_work(server, fields):
    server.ask()
    (worker,) = server.workers
    ticks = int(process_status(worker)[11])
    connection = server.send("/api/generate", {"model": "tiny"} | fields)
    eventually(lambda: int(process_status(worker)[11]) > ticks + 10)
    connection.close()
    eventually(lambda: is_idle(worker))  # the work itself would take many minutes
    assert server.ask(prompt="a")["eval_count"] == 8 and server.workers == [worker]


def test_a_reader_that_stops_holds_up_nobody_and_loses_nothing(release, tmp_path, blob):
    # Every line repeats the model's name, here a long one, so that the sockets' buffers fill soon.
    name, options = "n" * 80, {"seed": 1, "num_predict": 3000, "num_thread": 1}
    install(tmp_path / "store", name, blob.read_bytes())
    with Server(release, tmp_path) as server:
        connection = HTTPConnection("127.0.0.1", timeout=PATIENCE)
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
        connection.sock.connect(("127.0.0.1", server.port))
        connection.request("POST", "/api/generate", json.dumps({"model": name, "prompt": "a", "options": options}))
        response = connection.getresponse()
        eventually(lambda: is_idle(*server.workers))
        assert server.ask(prompt="a")["eval_count"] == 8
        lines = [json.loads(line) for line in response]
        assert lines[-1]["eval_count"] == 3000
        text = "".join(line["response"] for line in lines)
        assert text.encode("ascii", "ignore") == bytes(
            filter(lambda byte: byte < 128, spell(lines[-1]["context"][-3000:]))
        )


@pytest.mark.parametrize(("number", "words"), [(signal.SIGKILL, "out of memory"), (signal.SIGABRT, "Aborted")])
def test_a_dead_worker_fails_its_requests_and_is_replaced(server, number, words):
    streams = [server.start_endless() for _ in range(2)]
    os.kill(*server.workers, number)
    for _, response in streams:
        assert words in last_line(response)["error"]
    assert server.ask(prompt="a")["eval_count"] == 8
    os.kill(*server.workers, number)  # while idle, it costs nobody anything
    assert server.ask(prompt="a")["eval_count"] == 8


def test_a_file_cut_while_in_use(server, blob):
    server.ask()
    os.truncate(blob, 100)
    body = {"model": "tiny", "prompt": "a", "options": GREEDY}
    for words in (b"cut or overwritten while in use", b"cannot load tiny"):
        response = server.request("/api/generate", body)
        assert response.status == 500 and words in response.body
    eventually(lambda: not server.workers)


def test_a_worker_ignores_ctrl_c_and_dies_with_its_server(sanitized, tmp_path, blob):
    server = Server(sanitized, tmp_path)
    try:
        _connection, _ = server.start_endless()
        (worker,) = server.workers
        os.kill(worker, signal.SIGINT)
        assert server.ask(prompt="a")["eval_count"] == 8 and server.workers == [worker]
    finally:
        server.process.kill()
        server.process.wait()
    eventually(lambda: not process_status(worker))


def test_stopping_the_server_ends_running_and_waiting_requests(sanitized, tmp_path, blob):
    with Server(sanitized, tmp_path, OLLAMA_MAX_LOADED_MODELS="1") as server:
        _running = server.start_endless()
        waiting = server.send("/api/generate", {"model": "other", "prompt": "a"})
        server.request("/", method="GET")
    with pytest.raises(ConnectionError):
        waiting.getresponse()


def test_context_length_setting(sanitized, tmp_path, blob):
    with Server(sanitized, tmp_path, OLLAMA_CONTEXT_LENGTH="30") as server:
        assert len(server.ask(prompt="a", options={})["context"]) == 30
        assert len(server.ask(prompt="a", options={"num_ctx": 40})["context"]) == 40


def test_bad_settings_and_a_taken_port(sanitized):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for name, value, words in [
            ("OLLAMA_HOST", f"127.0.0.1:{taken.getsockname()[1]}", "already in use"),
            ("OLLAMA_HOST", "127.0.0.1:99999", "not an address"),
            ("OLLAMA_KEEP_ALIVE", "soon", "KEEP_ALIVE: invalid duration"),
            ("BURRO_MAX_LOADED_MODELS", "two", "whole number"),
        ]:
            variables = os.environ | {"OLLAMA_HOST": "127.0.0.1:0", name: value}
            result = subprocess.run(
                [sanitized / "burro", "serve"], env=variables, capture_output=True, text=True, timeout=PATIENCE
            )
            assert result.returncode == 1 and result.stderr.count("\n") == 1, result.stderr
            assert result.stderr.startswith("Error: ") and words in result.stderr
