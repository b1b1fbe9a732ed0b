"""The store against the real hub and a real Ollama."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import gguf
import ollama
import peers
import pytest
from mock_hub import MockHub
from store_support import CANCELLED, OK, Store, write_gguf

NAME = "hf.co/HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def ollama_program():
    prefix = peers.CACHE / "ollama"
    if not (prefix / "bin" / "ollama").exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "ollama=0.24.0=cpu*"])
    return shutil.which("ollama", path=prefix / "bin") or pytest.skip("no ollama, and micromamba did not install one")


@contextlib.contextmanager
def serve_ollama(program, store, home):
    """Gives a client and a function that runs Ollama's command. A mock is its proxy, so that it cannot call out."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with MockHub() as proxy:
        variables = {"HOME": str(home), "PATH": os.environ["PATH"], "HTTPS_PROXY": proxy.url, "OLLAMA_NO_CLOUD": "1"}
        variables |= {"OLLAMA_HOST": address, "OLLAMA_MODELS": str(store.root)}
        server = subprocess.Popen([program, "serve"], env=variables)
        try:
            client = ollama.Client(address, trust_env=False)
            for _ in range(300):
                with contextlib.suppress(ConnectionError):
                    client.list()
                    break
                time.sleep(0.1)
            yield client, lambda *arguments: subprocess.run([program, *arguments], env=variables, check=True)
        finally:
            server.terminate()
            server.wait()


def split(path):
    model = gguf.GGUFReader(path)
    writer = gguf.GGUFWriter(None, "llama", split_max_tensors=100)
    for key, field in model.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for tensor in model.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    return write_gguf(writer)


def test_the_real_hub(sanitized):
    store = Store(sanitized)
    assert store.run("pull", NAME, CANCEL_AT_BYTES="50000000").code == CANCELLED
    pulled = store.run("model", NAME)
    weights = [event for event in pulled.events if event["status"] == "pulling model.safetensors"]
    assert weights[0]["completed"] >= 50_000_000
    assert sum(tensor.n_elements for tensor in gguf.GGUFReader(pulled.path).tensors) == 134_515_008
    assert len(store.finished_files()) == len(store.files()) == 3


def test_ollama_and_burro_share_a_store(release, ollama_program, tmp_path):
    store = Store(release)
    pulled = store.run("model", NAME)
    sharded = "hf.co/acme/sharded:q8_0"  # a second spelling of the tag, which must hide neither model
    with MockHub() as hub:
        hub.add_repo("acme/sharded", {name.replace("F32", "Q8_0"): data for name, data in split(pulled.path).items()})
        assert store.run("pull", sharded, **hub.environment).code == OK

    assert store.run("pull", NAME.replace("Q8_0", "Q4_K_M"), CANCEL_AT_BYTES="1000000").code == CANCELLED
    before = store.files()
    for path in store.root.rglob("*"):
        os.utime(path, (0, 0))  # old enough for Ollama to prune what it thinks unused

    with serve_ollama(ollama_program, store, tmp_path) as (client, command):
        assert store.files() == before
        listed = {model.model: model.details for model in client.list().models}
        assert len(listed) == 2
        for name in [NAME, sharded]:
            options = {"temperature": 0, "num_predict": 12, "num_thread": 1}
            assert "Paris" in client.generate(name, QUESTION, raw=True, options=options, keep_alive=0).response

        (tmp_path / "Modelfile").write_text(f"FROM {pulled.path}\nSYSTEM Be brief.\nPARAMETER top_k 7\n")
        command("create", "Mine:v1", "-f", tmp_path / "Modelfile")
        assert client.show("Mine:v1").details.model_copy(update={"parent_model": ""}) == listed[NAME]

    created = store.run("stored", "mine:V1")
    assert (created.system, created.params["top_k"]) == ("Be brief.", 7)
    assert len(gguf.GGUFReader(created.path).tensors) == len(gguf.GGUFReader(pulled.path).tensors)
