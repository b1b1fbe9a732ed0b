"""Models with sliding windows or recurrent states in `burro serve`: what is reused, and the memory that it takes."""

import json
import subprocess
from dataclasses import replace

import gguf
import pytest
import shape_gguf
import shapes
from made_up_memory import MadeUpMemory
from placement_support import plan
from server_support import Server, chatml, install, peak_bytes

pytest_plugins = ["placement_fixtures"]
WINDOW, PAGE, STEP, OPENING = 128, 64, 512, 16
SMALL = {"dim": 256, "heads": 2, "kv_heads": 1, "head_dim": 64, "ffn": 256, "vocab": 512, "tied": False}
TWO_HEADS = shapes.delta_net_settings(2) | {"ssm.group_count": 2}
KINDS = {
    "windows": replace(shapes.SHAPES["gemma3-1b"], **SMALL, layers=6, keys={shapes.WINDOW: WINDOW}),
    "states": replace(shapes.SHAPES["qwen3.5-0.8b"], **SMALL, layers=4, keys=TWO_HEADS),
}


def write(path, kind, **changes):
    """It never picks a control token."""
    shape_gguf.write(path, kind, replace(KINDS[kind], **changes), "q8_0", 0)
    reader = gguf.GGUFReader(path, "r+")
    next(tensor for tensor in reader.tensors if tensor.name == "output.weight").data[-3:] = 0
    reader.data.flush()
    return path


@pytest.fixture(scope="module", params=KINDS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    path = write(folder / f"{request.param}.gguf", request.param)
    install(folder / "store", "tiny", path.read_bytes())
    return path


@pytest.fixture(scope="module")
def server(release, model):
    with Server(release, model.parent) as running:
        yield running


def request_for(prompt, **options):
    """A digit is a token."""
    options = {"temperature": 0, "num_predict": 4} | options
    return {"model": "tiny", "prompt": prompt, "raw": True, "stream": False, "logprobs": True, "options": options}


def digits(seed, count):
    return "".join(str(pow(seed + 2, i + 9, 10007))[-1] for i in range(count))


def length(server, text):
    return len(server.ask("/api/tokenize", content=text)["tokens"])


def cached_counts(server, prompts):
    """Of the prompts in turn. Each reply must have the bits of one that a fresh cache gives."""
    server.ask(keep_alive=0)
    replies = [server.ask(**request_for(prompt)) for prompt in prompts]
    for prompt, reply in zip(prompts, replies, strict=True):
        if reply["prompt_cached_count"] > 0:
            server.ask(keep_alive=0)
            assert server.ask(**request_for(prompt))["logprobs"] == reply["logprobs"]
    return [reply["prompt_cached_count"] for reply in replies]


def together(server, requests):
    connections = [server.send("/api/generate", body) for body in requests]
    return [json.loads(connection.getresponse().read()) for connection in connections]


def kv_bytes(server):
    (loaded,) = json.loads(server.request("/api/ps", method="GET").body)["models"]
    return sum(device["kv_bytes"] for device in loaded["devices"])


def test_a_chat_is_regenerated_continued_without_its_thinking_and_edited(server):
    history = [("user", digits(1, 300)), ("assistant", digits(2, 40))]
    first = chatml(*history, ("user", digits(3, 300))) + "0000"
    following = chatml(*history, ("user", digits(3, 300)), ("assistant", "12"), ("user", "34"))
    edited = chatml(*history, ("user", "?" + digits(4, 300)))
    fresh, again, continued, changed = cached_counts(server, [first, first, following, edited])
    assert (fresh, again) == (0, length(server, first) - 1) and continued >= length(server, first) - OPENING
    assert changed >= length(server, chatml(*history).removesuffix("\n<|im_start|>assistant\n"))


@pytest.mark.slow
def test_the_next_turn_starts_at_the_end_of_the_reply(server):
    def ask(**fields):
        return server.ask(prompt=digits(5, 200), options={"temperature": 0, "num_predict": 200}, **fields)

    context = ask()["context"]
    assert ask(context=context)["prompt_cached_count"] >= len(context) - 1


def test_chats_share_a_system_prompt_and_other_prompts_the_point_where_they_parted(server, model):
    system = ("system", digits(6, 300))
    _, second = cached_counts(server, [chatml(system, ("user", digit * 300)) for digit in "12"])
    assert second > 300
    assert cached_counts(server, [digits(7, 300) + digit * 700 for digit in "!?+"]) == [0, 0, 300]
    _, second = cached_counts(server, [chatml(("user", digits(6, 300) + digit * 300)) for digit in "!?"])
    assert (second > 300) == (model.stem == "windows")


def test_requests_that_come_together_share_their_start_and_say_what_they_would_alone(server):
    requests = [request_for(digits(8, 2500) + mark * 200) for mark in "!?+-="]
    server.ask(keep_alive=0)
    replies = together(server, requests)
    assert sorted(reply["prompt_cached_count"] for reply in replies)[2] >= 2500
    server.ask(keep_alive=0)
    assert [server.ask(**body)["logprobs"] for body in requests] == [reply["logprobs"] for reply in replies]


@pytest.mark.slow
def test_the_memory_of_checkpoints_is_bounded(release, model, tmp_path):
    with Server(release, tmp_path, OLLAMA_MODELS=str(model.parent / "store"), BURRO_CACHE_TOKENS="1024") as server:
        sizes = []
        for number in range(16):
            prompt = f"{number:02}" + digits(number, 200)
            counts = [server.ask(**request_for(prompt))["prompt_cached_count"] for _ in range(2)]
            assert counts[1] == 201
            sizes.append(kv_bytes(server))
        assert sizes[0] < sizes[8] == sizes[-1]
        assert server.ask(**request_for("00" + digits(0, 200)))["prompt_cached_count"] <= 1


@pytest.mark.slow
def test_the_states_that_a_crowd_left_give_way_to_a_long_prompt(release, tmp_path):
    """A state takes 3 MB here, and the first pages that are set aside hold 4,096 tokens."""
    model = write(
        tmp_path / "model.gguf", "states", heads=4, kv_heads=4, head_dim=256, keys=shapes.delta_net_settings(16)
    )
    install(tmp_path / "store", "tiny", model.read_bytes())
    memory = MadeUpMemory(release, tmp_path)
    with Server(memory.build, tmp_path, BURRO_CACHE_TOKENS="1024") as server:
        together(server, [request_for(str(number), num_predict=30) for number in range(24)])
        crowded = kv_bytes(server)
        memory.server = server
        memory.budget = memory.taken() + (8 << 20)
        reply = server.ask(**request_for(digits(1, 4200)))
        assert reply["eval_count"] == 4 and "placed anew" in reply["notice"] and kv_bytes(server) < crowded / 2


@pytest.mark.slow
def test_a_seeded_reply_does_not_depend_on_batch_cache_threads_or_interruptions(release, model):
    lines = subprocess.check_output([release / "tests/batching", model, "1"], text=True).splitlines()
    assert len({tuple(line.split()[1:-1]) for line in lines}) == 1 < len(lines)


@pytest.mark.slow
def test_32000_tokens_take_the_full_layers_and_a_window(release, tmp_path):
    """Five layers in six have a window of 1024, as in Gemma 3."""
    model = write(tmp_path / "model.gguf", "windows", heads=4, kv_heads=4, head_dim=256, keys={shapes.WINDOW: 1024})
    token_bytes = 4 * 2 * (256 + 1) * 2  # each key and value has a scale
    (planned,) = plan(release, model, "--context=32000")["devices"]
    assert planned["kv_bytes"] == token_bytes * (32000 + 5 * (1024 + STEP + 2 * PAGE))
    taken = peak_bytes(release / "burro", "bench", model, "--repeat=1", "--case=tg1@31999")
    assert taken - peak_bytes(release / "burro", "--version") == pytest.approx(planned["total_bytes"], rel=0.05)


@pytest.mark.slow
def test_a_full_gpu_has_requests_wait_and_a_seeded_one_repeat(release, model, tmp_path, gpus):
    variables = gpus() | {"BURRO_DEVICE": "gpu", "OLLAMA_MODELS": str(model.parent / "store")}
    (planned,) = plan(release, model, "--context=1024", "--device=gpu")["devices"]
    variables |= {"OLLAMA_CONTEXT_LENGTH": "1024", "BURRO_GPU_MEMORY": str(planned["total_bytes"])}
    with Server(release, tmp_path, **variables) as server:
        seeded = request_for(digits(9, 900), seed=1)
        first = server.ask(**seeded)
        assert first["placement"].startswith("The model is on vulkan:0") and kv_bytes(server) == planned["kv_bytes"]
        again = server.ask(**seeded)
        assert (again["prompt_cached_count"], again["logprobs"]) == (STEP, first["logprobs"])

        requests = [request_for(mark + digits(10, 200), num_predict=2) for mark in "!?+-=*/"]
        for crowded, body in zip(together(server, requests), requests, strict=True):
            alone = server.ask(**body | {"options": body["options"] | {"seed": 1}})
            assert crowded["logprobs"][0]["logprob"] == pytest.approx(alone["logprobs"][0]["logprob"], abs=0.05)
            assert "notice" not in crowded and crowded["eval_count"] == 2
        assert kv_bytes(server) == planned["kv_bytes"]
