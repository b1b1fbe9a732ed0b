"""Safetensors, from a repository into the store and from a folder into the cache."""

import json
import os
import shutil
from pathlib import Path

import gguf
import pytest
import tiny_models
from mock_hub import Fault
from store_support import CANCELLED, CORRUPT, IO, NETWORK, NOT_FOUND, OK, UNSUPPORTED, Store, serve_hub, small_gguf

NAME, WEIGHTS, INDEX = "hf.co/acme/tiny", "model.safetensors", "model.safetensors.index.json"


@pytest.fixture
def store(sanitized):
    return Store(sanitized)


@pytest.fixture
def hub(monkeypatch):
    yield from serve_hub(monkeypatch)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(tiny_models.folder(), tmp_path / "model")


def cached():
    return sorted(str(path) for path in Path(os.environ["BURRO_HOME"]).rglob("*") if path.is_file())


def file_type(outcome):
    assert outcome.code == OK, outcome.error
    return gguf.LlamaFileType(gguf.GGUFReader(outcome.path).fields["general.file_type"].contents()).name


def change_last_weight(folder):
    """Leaves the file's size, inode and time of modification as they were."""
    before = (folder / WEIGHTS).stat()
    with (folder / WEIGHTS).open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"\0\0\x80\x3f")
    os.utime(folder / WEIGHTS, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_repository_is_converted_and_its_sources_removed(store, hub, folder):
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("tools")
    (folder / "chat_template.jinja").write_text("chat")
    needed = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.*"))
    for extra in ["README.md", "consolidated.safetensors", "pytorch_model.bin"]:
        (folder / extra).write_text("not needed")
    hub.add_folder("acme/tiny", folder)
    assert store.run("model", NAME).content == store.run("model", folder).content
    assert sorted(path for path, _ in hub.downloads) == needed
    assert len(store.finished_files()) == 3 and not list(store.root.glob("blobs/burro-pull-*"))

    assert store.run("pull", NAME).code == OK and len(hub.downloads) == len(needed)
    change_last_weight(folder)
    hub.add_folder("acme/tiny", folder)
    assert store.run("pull", NAME).code == OK
    assert store.run("stored", NAME).content == store.run("model", folder).content


def test_tags_quantize(store, hub, folder):
    hub.add_folder("acme/tiny", folder)
    assert file_type(store.run("model", f"{NAME}:q8_0")) == "MOSTLY_Q8_0"
    assert file_type(store.run("model", NAME, "q4_k_m")) == "MOSTLY_Q4_K_M"
    assert store.run("stored", f"{NAME}:Q4_K_M").code == OK and store.run("stored", NAME).code == NOT_FOUND
    store.run("pull", f"{NAME}:Q5_K_M").failed(NOT_FOUND, "Q8_0, Q4_K_M")


def test_a_ready_gguf_file_is_preferred(store, hub, folder):
    (folder / "tiny-Q4_K_M.gguf").write_bytes(small_gguf())
    hub.add_folder("acme/tiny", folder)
    assert store.run("model", NAME).content == small_gguf()
    assert store.run("model", f"{NAME}:Q8_0").content == store.run("model", folder, "q8_0").content


def test_the_index_says_which_shards_are_needed(store, hub, tmp_path):
    folder = tiny_models.save(tmp_path / "sharded", shard_size="200KB")
    (folder / "consolidated.safetensors").write_text("not needed")
    hub.add_folder("acme/tiny", folder)
    assert store.run("model", NAME).content == store.run("model", folder).content
    assert "consolidated.safetensors" not in dict(hub.downloads)

    (folder / INDEX).write_text(json.dumps({"weight_map": {"a": "../../a.safetensors"}}))
    hub.add_folder("acme/tiny", folder)
    store.run("pull", NAME).failed(CORRUPT, INDEX, "../../a.safetensors")
    assert store.run("stored", NAME).code == OK


def test_an_unknown_family_is_refused_before_its_weights_are_fetched(store, hub, folder):
    (folder / "config.json").write_text('{"model_type": "novel", "architectures": ["NovelForCausalLM"]}')
    hub.add_folder("acme/tiny", folder)
    store.run("pull", NAME).failed(UNSUPPORTED, "ovel")
    assert hub.downloads == [("config.json", None)] and store.files() == []


def test_small_files_are_checked_by_gits_hash(store, hub, folder):
    hub.add_folder("acme/tiny", folder)
    hub.fail("tokenizer.json", Fault(body=(folder / "tokenizer.json").read_bytes().swapcase()))
    store.run("pull", NAME).failed(NETWORK, "tokenizer.json", "wrong hash")


def test_an_interrupted_pull_keeps_its_downloads_but_not_those_that_are_outdated(store, hub, folder):
    (folder / "chat_template.jinja").write_text("outdated")
    hub.add_folder("acme/tiny", folder)
    just_the_source = f"--fsize={(folder / WEIGHTS).stat().st_size}"
    store.run("pull", NAME, prefix=["prlimit", just_the_source]).failed(IO, "File too large")
    assert store.finished_files() == [] and WEIGHTS in dict(hub.downloads)

    (folder / "chat_template.jinja").unlink()
    (folder / "config.json").write_text((folder / "config.json").read_text().replace("512", "256"))
    hub.add_folder("acme/tiny", folder)
    hub.requests.clear()
    assert store.run("model", NAME).content == store.run("model", folder).content
    assert hub.downloads == [("config.json", None)]


def test_a_folder_is_converted_once_for_each_mix(store, folder):
    exact, small = store.run("model", folder), store.run("model", folder, "q8_0")
    assert (file_type(exact), file_type(small)) == ("ALL_F32", "MOSTLY_Q8_0") and exact.events
    (folder / "notes.txt").touch()
    again = store.run("model", ".", cwd=folder)
    assert (again.path, again.events) == (exact.path, [])
    assert cached() == sorted([exact.path, small.path]) and not store.root.exists()


@pytest.mark.parametrize(
    "change", [change_last_weight, lambda folder: (folder / "chat_template.jinja").write_text("x")]
)
def test_a_changed_folder_replaces_its_conversions(store, folder, change):
    unrelated = store.run("model", tiny_models.folder())
    before = store.run("model", folder).content
    assert store.run("model", folder, "q8_0").code == OK
    change(folder)
    after = store.run("model", folder)
    assert after.content != before and cached() == sorted([after.path, unrelated.path])


def test_a_folder_of_links(store, folder, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for file in folder.iterdir():
        (snapshot / file.name).symlink_to(f"../model/{file.name}")
    before = store.run("model", snapshot).content
    change_last_weight(folder)
    assert before != store.run("model", snapshot).content == store.run("model", folder).content


def test_a_failed_conversion_leaves_nothing(store, folder):
    store.run("model", folder, prefix=["prlimit", "--fsize=100000"]).failed(IO, "File too large")
    store.run("model", folder, CANCEL_AT_BYTES="1").failed(CANCELLED)
    (folder / WEIGHTS).unlink()
    store.run("model", folder).failed(NOT_FOUND, str(folder), "safetensors")
    assert cached() == []


def test_concurrent_conversions(store, folder):
    outcomes = [store.finish(process) for process in [store.start("model", folder) for _ in range(4)]]
    assert [[outcome.path] for outcome in outcomes] == [cached()] * 4
    assert sum(any("converting" in event["status"] for event in outcome.events) for outcome in outcomes) == 1
