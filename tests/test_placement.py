"""Which device a model gets, and what happens when its memory runs out or it fails."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gguf
import gguf_files
import made_up_gpus
import numpy as np
import pytest
import vulkan_drivers
from placement_support import (
    FAST,
    SLOW,
    burro,
    check_a_copied_page,
    error_of,
    line_of,
    make_small,
    plan,
    pretend,
    set_variables,
    trials,
    where,
)
from server_support import GREEDY, Server, eventually, install, process_status

pytest_plugins = ["placement_fixtures"]
ON_THE_GPU = "The model is on vulkan:0 (Test GPU, plain kernels)"
BURRO_DEVICE_FAILED = 10


@pytest.fixture
def model(small_models, tmp_path):
    install(tmp_path / "store", "tiny", small_models["dense"].read_bytes())
    return small_models["dense"]


def test_only_vulkan_takes_a_software_driver(release, sanitized, model, monkeypatch):
    set_variables(monkeypatch, vulkan_drivers.lavapipe() | {"BURRO_KERNELS": "plain"})
    assert line_of(sanitized, model).startswith("The model is on the CPU (plain kernels")
    assert "no usable GPU" in error_of(sanitized, model, "--device=gpu")
    assert "no usable GPU called vulkan:1" in error_of(sanitized, model, "--device=vulkan:1")
    assert line_of(release, model, "--device=Vulkan").startswith("The model is on vulkan:0 (llvmpipe")


def test_auto_takes_the_fastest_plan_and_says_why_a_gpu_is_left_out(sanitized, model, gpus):
    gpus(count=2, kind=["integrated", "discrete"], name=["Small", "Large"])
    pretend(cpu=SLOW, gpu=FAST)
    assert line_of(sanitized, model) == (
        "The model is on vulkan:0 (Large, plain kernels); vulkan:1 (Small) is left out: a discrete card is preferred"
    )
    assert line_of(sanitized, model, "--device=vulkan:1") == "The model is on vulkan:1 (Small, plain kernels)"
    gpus(count=1, kind="integrated", name="Small")
    assert "(Small) is left out: no part of the model fits the 1.0 MB" in line_of(sanitized, model, "--gpu-memory=1MB")
    assert "raise --gpu-memory" in error_of(sanitized, model, "--gpu-memory=0", "--device=gpu")
    pretend(cpu=FAST, gpu=SLOW)
    line = line_of(sanitized, model)
    assert line.startswith("The model is on the CPU") and line.endswith("the model would run no faster with it")
    assert where(sanitized, model, "--device=gpu") == "vulkan:0"


def test_a_draft_model_shares_the_cap_on_a_card_or_is_left_out(release, model, gpus, tmp_path):
    gpus(kind="discrete")
    install(tmp_path / "store", "drafted", model.read_bytes(), draft=model.read_bytes())
    (card,) = plan(release, model, "--device=gpu")["devices"]
    pretend(cpu=SLOW, gpu=FAST)  # after `plan`, which measures again
    roomy, tight = (line_of(release, "drafted", f"--gpu-memory={int(n * card['total_bytes'])}") for n in (2.5, 1.01))
    assert roomy == f"{ON_THE_GPU}; its draft model is on vulkan:0"
    assert tight.startswith(ON_THE_GPU) and "the draft model is not used: it does not fit" in tight


def test_run_passes_on_what_discovery_found(sanitized, model, tmp_path, monkeypatch):
    made_up_gpus.Machine(tmp_path / "root").make_wsl()
    monkeypatch.setenv("BURRO_SYSTEM_ROOT", str(tmp_path / "root"))
    (finding,) = json.loads(burro(sanitized, "devices", "--json")[1])["findings"]
    for said in (line_of(sanitized, model), error_of(sanitized, model, "--device=gpu")):
        assert "WSL2" in said and all(step in said for step in finding["fix"])


def test_ollamas_variables_keep_auto_off_a_gpu(release, model, gpus, monkeypatch):
    gpus(kind="integrated")
    pretend(cpu=SLOW, gpu=FAST)
    for setting in (
        "OLLAMA_LLM_LIBRARY=cpu",
        "OLLAMA_VULKAN=0",
        "OLLAMA_IGPU_ENABLE=false",
        "GGML_VK_VISIBLE_DEVICES=-1",
    ):
        name, value = setting.split("=")
        monkeypatch.setenv(name, value)
        assert f"(Test GPU) is left out: {name}" in line_of(release, model)
        assert where(release, model, "--device=gpu") == "vulkan:0"
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("OLLAMA_GPU_OVERHEAD", "1024")
    assert line_of(release, model) == ON_THE_GPU
    monkeypatch.setenv("OLLAMA_GPU_OVERHEAD", str(8 << 30))
    assert "no part of the model fits" in line_of(release, model)


def test_a_radeon_that_ollama_would_reach_through_rocm_stays_in_use(release, model, gpus, monkeypatch):
    gpus(vendor=0x1002)
    monkeypatch.setenv("OLLAMA_VULKAN", "0")
    assert line_of(release, model, "--device=gpu") == ON_THE_GPU
    pretend(cpu=SLOW, gpu=FAST)
    assert line_of(release, model) == ON_THE_GPU
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    assert "is left out: OLLAMA_VULKAN" in line_of(release, model)


def test_a_cap_on_one_kind_of_kernels_leaves_the_other_alone(sanitized, model, monkeypatch):
    fastest = line_of(sanitized, model)
    monkeypatch.setenv("BURRO_KERNELS", "Dot")
    assert line_of(sanitized, model) == fastest


def test_a_tier_is_tested_once_for_each_kind_of_model(release, small_models, gpus):
    gpus()
    shutil.rmtree(trials())
    line_of(release, small_models["dense"], "--device=gpu")
    (record,) = trials().iterdir()
    written = record.stat().st_mtime_ns
    line_of(release, small_models["dense"], "--device=gpu")
    assert record.stat().st_mtime_ns == written
    line_of(release, small_models["experts"], "--device=gpu")
    assert len(json.loads(record.read_text())["passed"]) == 2
    record.write_text("{")
    assert line_of(release, small_models["dense"], "--device=gpu") == ON_THE_GPU


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("lose_after", "VK_ERROR_DEVICE_LOST"), ("abort_after", "died twice on vulkan:0/matrix, of signal 6")],
)
def test_a_gpu_that_fails_every_tier_is_left_out(sanitized, model, gpus, monkeypatch, fault, cause):
    gpus(**{fault: 0})
    pretend(cpu=SLOW, gpu=FAST)
    monkeypatch.delenv("BURRO_KERNELS")
    line = line_of(sanitized, model)
    assert line.startswith("The model is on the CPU") and "vulkan:0 (Test GPU) is left out" in line and cause in line
    assert cause in error_of(sanitized, model, "--device=gpu")


@pytest.mark.parametrize(
    "spoilt", [["dot"], pytest.param(["matrix", "dot"], marks=pytest.mark.slow)], ids=["dot", "matrix and dot"]
)
def test_a_tier_that_computes_wrongly_gives_way_to_the_next(release, model, gpus, monkeypatch, spoilt):
    gpus()
    ask = ["run", model, "a", "--device=gpu", "-o", "num_predict=8", "-o", "seed=1"]
    _, right, _ = burro(release, *ask)
    gpus(miscompile=spoilt)
    monkeypatch.setenv("BURRO_KERNELS", spoilt[0])
    status, answer, notes = burro(release, *ask)
    assert (status, answer) == (0, right) and notes.startswith(ON_THE_GPU)
    assert "uses slower kernels" in notes and f"the {spoilt[0]} kernels gave a wrong result for Q8_0" in notes
    assert not list(trials().glob(f"*-{spoilt[0]}.json"))


@pytest.mark.slow
def test_a_gpu_that_only_computes_wrongly_is_never_used(release, model, gpus):
    gpus(miscompile="plain")
    shutil.rmtree(trials())
    assert "(Test GPU) is left out: the plain kernels gave a wrong result" in error_of(release, model, "--device=gpu")


def test_a_driver_that_hangs_fails_its_request_and_is_left_out(release, tmp_path, model, gpus, monkeypatch):
    variables = gpus(hang_after=60) | {"BURRO_GPU_TIMEOUT": "3s"}
    pretend(cpu=SLOW, gpu=FAST)
    line_of(release, model)  # so that lavapipe has compiled the kernels
    with Server(release, tmp_path, **variables) as server:
        _, response = server.start_endless(prompt="a")
        assert "gave no answer for 3 s while burro used vulkan:0/plain" in response.read().decode().splitlines()[-1]
        assert "vulkan:0 (Test GPU) is left out: its driver hung" in server.ask(prompt="a")["notice"]
    gpus(hang_after=0)
    monkeypatch.setenv("BURRO_GPU_TIMEOUT", "0.5")
    assert "its driver hung" in line_of(release, model)
    status, _, notes = burro(release, "plan", model, "--device=gpu")
    assert status == 1 and notes.startswith("Error: the GPU's driver gave no answer")


def test_a_lost_device_fails_its_requests_and_is_left_out_the_second_time(sanitized, tmp_path, one_layer, gpus):
    install(tmp_path / "store", "tiny", one_layer)
    variables = gpus(lose_after=100)
    pretend(cpu=SLOW, gpu=FAST)
    with Server(sanitized, tmp_path, **variables) as server:
        for _ in range(2):
            assert server.ask(prompt="a")["placement"] == ON_THE_GPU
            assert "vulkan" not in Path(f"/proc/{server.process.pid}/maps").read_text()
            for _, response in [server.start_endless() for _ in range(2)]:
                error = json.loads(response.read().splitlines()[-1])["error"]
                assert "Test GPU" in error and "VK_ERROR_DEVICE_LOST" in error
        reply = server.ask(prompt="a")
        assert "on the CPU" in reply["placement"] and "died twice on vulkan:0/plain" in reply["notice"]


def test_a_worker_that_crashes_twice_the_same_way_goes_a_tier_lower(release, tmp_path, model, gpus):
    variables = gpus() | {"BURRO_KERNELS": "dot", "BURRO_DEVICE": "gpu"}
    for record in trials().glob("*-plain.json"):
        shutil.copy(record, str(record).replace("plain.json", "dot.json"))
    with Server(release, tmp_path, **variables) as server:
        for number in (signal.SIGSEGV, signal.SIGKILL, signal.SIGKILL, signal.SIGABRT, signal.SIGSEGV):
            assert "dot kernels" in server.ask()["placement"]
            (worker,) = server.workers
            os.kill(worker, number)
            eventually(lambda worker=worker: not process_status(worker))
        reply = server.ask(prompt="a")
        assert reply["placement"] == ON_THE_GPU and "died twice on vulkan:0/dot, of signal 11" in reply["notice"]


LIBRARY_USER = """
import ctypes as c, json, sys
library, model, error = c.CDLL(sys.argv[1]), c.c_void_p(), c.create_string_buffer(1028)
memory = (c.c_uint64 * 3)(24, int(sys.argv[3]), 128)
options = (c.c_char_p * 3)(b"gpu")
assert library.burro_model_open_with(sys.argv[2].encode(), options, memory, c.byref(model), error) == 0, error[4:]
library.burro_model_placement.restype = c.c_char_p
rows, one = (c.c_float * 512)(), c.c_size_t(1)
statuses = [library.burro_logits(model, (c.c_int32 * 1)(5), one, one, rows, error) for _ in range(40)]
print(json.dumps([library.burro_model_placement(model).decode(), statuses, error[4:].split(b"\\0")[0].decode()]))
library.burro_model_close(model)
"""


def test_the_library_takes_a_cap_and_keeps_failing_once_its_device_is_lost(release, model, gpus):
    gpus()
    (whole,) = plan(release, model, "--device=gpu", "--context=128")["devices"]
    gpus(lose_after=40)
    command = [sys.executable, "-c", LIBRARY_USER, release / "libburro.so", model, str(whole["total_bytes"] - 1)]
    line, statuses, error = json.loads(subprocess.check_output(command))
    assert line.startswith("The model is split: 3 layers and the output on vulkan:0")
    assert statuses == sorted(statuses) and set(statuses) == {0, BURRO_DEVICE_FAILED} and "Test GPU" in error


@pytest.fixture
def tight_server(release, sanitized, tmp_path, model, gpus):
    """Its GPU has room for the model and 128 tokens."""
    variables = gpus()
    (whole,) = plan(release, model, "--device=gpu", "--context=128")["devices"]
    with Server(
        sanitized, tmp_path, **variables, BURRO_DEVICE="gpu", BURRO_GPU_MEMORY=str(whole["total_bytes"])
    ) as server:
        assert server.ask(options={"num_ctx": 64})["placement"] == ON_THE_GPU
        yield server


@pytest.mark.parametrize(
    ("size", "cached"),
    [(124, 70), pytest.param(130, 0, marks=pytest.mark.slow)],
    ids=["in the reply", "for the prompt"],
)
def test_the_context_grows_into_spare_memory_and_then_the_model_is_placed_anew(tight_server, size, cached):
    reply = tight_server.ask(prompt="1" * 70, raw=True)
    assert reply["placement"] == ON_THE_GPU and "notice" not in reply
    workers = tight_server.workers
    body = {"model": "tiny", "prompt": "1" * size, "raw": True, "options": GREEDY, "placement": True}
    *parts, last = map(json.loads, tight_server.request("/api/generate", body).body.splitlines())
    first, second = (part for part in parts if "placement" in part)
    assert first["placement"] == ON_THE_GPU and second["placement"].startswith("The model is split")
    assert "placed anew" in second["notice"] and (last["eval_count"], last["prompt_cached_count"]) == (8, cached)
    assert tight_server.ask(prompt="1" * size, raw=True)["prompt_cached_count"] == size - 1
    assert tight_server.workers == workers


def test_a_long_chat_takes_no_memory_from_the_weights_unless_it_is_told_to(tight_server):
    turns = [("user", "1" * 17000), ("assistant", "2"), ("user", "3")]
    chat = {"messages": [{"role": role, "content": text} for role, text in turns]}
    reply = tight_server.ask("/api/chat", **chat)
    assert (reply["dropped_messages"], reply["placement"]) == (2, ON_THE_GPU)
    body = chat | {"model": "tiny", "options": {"num_ctx": 20000}, "placement": True}
    connection = tight_server.send("/api/chat", body)
    _, news = itertools.islice(connection.getresponse(), 2)
    assert b"placed anew to make room for 20" in news
    connection.close()


def test_requests_that_do_not_fit_together_take_turns(tight_server):
    options = {"temperature": 0, "num_predict": 12}
    bodies = [
        {"model": "tiny", "prompt": digit * 56, "raw": True, "stream": False, "options": options} for digit in "123"
    ]
    for connection in [tight_server.send("/api/generate", body) for body in bodies]:
        reply = json.loads(connection.getresponse().read())
        assert (reply.get("eval_count"), reply.get("placement")) == (12, ON_THE_GPU), reply


@pytest.mark.slow
def test_a_prompt_that_no_plan_holds_is_refused_and_the_model_goes_on(sanitized, tmp_path, gpus):
    """The GPU has room for a layer with a short context, and none for the output."""
    wide = make_small(tmp_path / "wide.gguf", vocab=65536, layers=1)
    install(tmp_path / "store", "tiny", wide.read_bytes())
    variables = gpus() | {"BURRO_DEVICE": "gpu", "BURRO_GPU_MEMORY": "30MB"}
    with Server(sanitized, tmp_path, **variables) as server:
        assert "1 layer on vulkan:0" in server.ask(options={"num_ctx": 64})["placement"]
        response = server.request("/api/generate", {"model": "tiny", "prompt": "1" * 30000, "raw": True})
        assert response.status == 500 and b"set num_ctx to" in response.body
        assert server.ask(prompt="a", raw=True, options={"num_predict": 1})["eval_count"] == 1


def test_models_that_are_asked_for_together_take_turns_on_a_full_gpu(release, tmp_path, model, gpus):
    install(tmp_path / "store", "other", model.read_bytes() + b"\0")
    variables = gpus() | {"BURRO_DEVICE": "gpu"}
    (whole,) = plan(release, model, "--device=gpu")["devices"]
    for memory, workers in ((whole["total_bytes"] * 6 // 5, 1), (1 << 30, 2)):
        with Server(release, tmp_path, **variables | gpus(memory=memory)) as server:
            for connection in [server.send("/api/generate", {"model": name}) for name in ("tiny", "other")]:
                assert json.loads(connection.getresponse().read())["placement"] == ON_THE_GPU
            assert len(server.workers) == workers


@pytest.mark.slow
def test_a_tower_pushes_no_model_off_a_gpu(release, tmp_path, model, gpus):
    tower = (np.zeros((4096, 4096), np.float32), gguf.GGMLQuantizationType.F32)
    seeing = gguf_files.rewrite(model, tmp_path / "seeing.gguf", {"v.blk.0.ffn_up.weight": tower})
    install(tmp_path / "store", "other", seeing.read_bytes())
    with Server(release, tmp_path, **gpus(memory=256 << 20), BURRO_DEVICE="gpu") as server:
        assert [server.ask(model=name)["placement"] for name in ("tiny", "other")] == [ON_THE_GPU] * 2
        assert len(server.workers) == 2


def test_a_seeded_request_reuses_only_what_it_would_have_computed_itself(release, tmp_path, one_layer, gpus):
    def ask(prompt, seed):
        reply = server.ask(prompt=prompt, raw=True, options={"seed": seed, "num_predict": 8})
        return reply["prompt_cached_count"], reply["response"]

    install(tmp_path / "store", "tiny", one_layer)
    prompt = "12345" * 110
    with Server(release, tmp_path, **gpus(), BURRO_DEVICE="gpu") as server:
        _, text = ask(prompt, 1)
        assert ask(prompt, 1) == (512, text)
        assert ask(prompt, -1)[0] >= 549
        # Now tokens are computed in other steps.
        other = prompt[:100] + "9" * 450
        assert ask(other, -1)[0] == 100
        assert ask(other, 1)[0] == 0
        check_a_copied_page(server)


def test_num_gpu_0_keeps_a_model_on_the_cpu_and_says_so(release, tmp_path, one_layer, gpus):
    install(tmp_path / "store", "tiny", one_layer)
    with Server(release, tmp_path, **gpus(), BURRO_DEVICE="gpu") as server:
        reply = server.ask(options={"num_gpu": 0})
        assert "on the CPU" in reply["placement"] and "num_gpu" in reply["notice"]
        assert server.client.ps().models[0].size_vram == 0
        assert server.ask(options={"num_gpu": 99})["placement"] == ON_THE_GPU
        (model,) = server.client.ps().models
        assert model.size_vram == model.size > len(one_layer) / 2
