"""Speculation through `burro serve`: it spares steps, and changes neither the text nor its distribution."""

import json
import math
import subprocess
from dataclasses import replace

import cuda_driver
import numpy as np
import pytest
import shape_gguf
import shapes
import vulkan_drivers
from made_up_memory import MadeUpMemory, with_memory
from server_support import Server, install, make_model
from test_checkpoints import KINDS, SMALL, digits, together

SHAPES = KINDS | {
    "pages": replace(shapes.SHAPES["llama-tiny"], **SMALL, layers=2),
    "experts": replace(shapes.SHAPES["qwen3-30b-a3b"], **SMALL, layers=2, experts=8, experts_used=2),
}
FIXED = {"BURRO_SPECULATION": "fixed"}  # so that what a test covers does not depend on the clock
EAGER = {"BURRO_SPECULATION": "eager"}  # at usual costs, experts and states check few guesses in a shared step
PLAIN = {"draft_num_predict": 0}
# A model without sense that is held to this repeats itself in runs, and parts from them at random.
RUNS = {"type": "string", "pattern": "^(0123456789(0|1)|9876(5|4)3210)+$", "minLength": 4000}
# At this temperature the shared random numbers decide most picks, so any draft model is mostly right.
HOT = {"temperature": 5, "top_k": 0, "top_p": 1}
SEED = 1  # with which no end token comes soon
ENDLESS = {"type": "string", "minLength": 4000}


def weights(folder, kind, **changes):
    shape_gguf.write(folder / "model.gguf", kind, replace(SHAPES[kind], **changes), "q8_0")
    return (folder / "model.gguf").read_bytes()


def stock(folder, kind):
    main = weights(folder, kind)
    install(folder / "store", "tiny", main)
    install(folder / "store", "drafted", main, draft=weights(folder, kind, dim=32, ffn=32))


@pytest.fixture(scope="module", params=SHAPES)
def server(sanitized, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp(request.param)
    stock(folder, request.param)
    with Server(sanitized, folder, **EAGER) as running:
        yield running


def body(seed, options=None, model="tiny", tokens=100, **fields):
    options = {"seed": seed, "num_predict": tokens, "num_thread": 1} | (options or {})
    fields = {"prompt": digits(seed, 50), "raw": True, "stream": False, "logprobs": True} | fields
    return {"model": model, "options": options} | fields


def plain(request):
    return request | {"options": request["options"] | PLAIN}


def said(reply):
    return [reply.get(key) for key in ("response", "logprobs", "eval_count", "done_reason")]


def drafts(*replies):
    return [sum(reply.get(key, 0) for reply in replies) for key in ("draft_accepted_count", "draft_count")]


def check_same(server, requests):
    """On the CPU, every log-probability has the same bits."""
    replies, expected = together(server, requests), together(server, map(plain, requests))
    assert list(map(said, replies)) == list(map(said, expected)) and drafts(*expected) == [0, 0]
    right, drafted = drafts(*replies)
    assert 0 < right < drafted
    return replies


def test_drafts_from_the_text_and_the_grammar_change_nothing(server):
    check_same(server, [body(1, {"repeat_penalty": 1.2}, tokens=200, format=RUNS)])


def test_a_draft_model_changes_nothing(server):
    check_same(server, [body(SEED, HOT, "drafted")])
    assert "its draft model is on cpu" in server.log


def test_requests_that_run_together_change_nothing(server):
    check_same(server, [body(seed, tokens=40 + seed, format=RUNS) for seed in range(3, 6)])
    check_same(server, [body(SEED, HOT, "drafted", tokens, prompt=str(tokens)) for tokens in (50, 60)])


def test_the_cache_keeps_only_what_the_reply_said(server):
    first = server.ask(**body(6, format=RUNS, raw=False))
    context = first["context"]
    sequel = plain(body(7, tokens=4, raw=False, context=context))
    warm = server.ask(**sequel)
    assert drafts(first)[0] > 0 and warm["prompt_cached_count"] >= len(context) - 32
    server.ask(keep_alive=0)
    assert said(server.ask(**sequel)) == said(warm)


@pytest.fixture(scope="module")
def fast(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fast")
    stock(folder, "pages")
    with Server(release, folder, **FIXED) as running:
        yield running


@pytest.mark.parametrize("tokens", range(60, 64))
def test_a_reply_ends_in_the_middle_of_a_draft(fast, tokens):
    for request in (body(8, tokens=tokens, format=RUNS), body(8, {"num_ctx": 50 + tokens}, tokens=-1, format=RUNS)):
        reply = fast.ask(**request)
        assert (
            said(reply) == said(fast.ask(**plain(request))) and reply["eval_count"] == tokens and drafts(reply)[0] > 0
        )


def test_a_stop_string_ends_a_reply_in_the_middle_of_a_draft(fast):
    whole = fast.ask(**body(9, HOT, "drafted", tokens=40))
    texts = [place["token"] for place in whole["logprobs"]]
    stops = [text for text in texts[10:] if text.isalpha()]
    assert len(stops) > 4 and drafts(whole)[0] > 10
    for stop in stops:
        request = body(9, HOT | {"stop": [stop]}, "drafted", tokens=40)
        assert said(fast.ask(**request)) == said(fast.ask(**plain(request)))


def test_a_draft_model_reads_a_long_prompt_only_for_a_long_reply_and_alike_from_its_cache(fast):
    def ask(tokens):
        return fast.ask(**body(11, HOT, "drafted", tokens, prompt=digits(11, 1100), format=ENDLESS))

    short, cold, warm = ask(40), ask(400), ask(400)
    assert drafts(short)[0] < 5 and drafts(cold)[0] > 50 and drafts(cold) == drafts(warm)


def test_what_a_grammar_forces_takes_few_steps(fast):
    text = "0123456789"[::-1] + "3141592653589793238462643383279502884197"
    reply = fast.ask(**body(9, prompt="x", format={"const": text}))
    assert json.loads(reply["response"]) == text and reply["eval_count"] - reply["draft_accepted_count"] <= 12


def test_the_depth_can_be_capped_and_is_counted(fast):
    def totals():
        lines = fast.request("/metrics", method="GET").body.decode().splitlines()
        counts = dict(line.split() for line in lines if "_tokens_total" in line and line[0] != "#")
        return np.array([float(counts[f"burro_{kind}_tokens_total"]) for kind in ("accepted", "drafted")])

    before = totals()
    reply = fast.ask(**body(10, {"draft_num_predict": 1}, format=RUNS))
    assert 0 < reply["draft_count"] <= reply["eval_count"] - reply["draft_accepted_count"]
    assert list(totals() - before) == drafts(reply)


@pytest.mark.parametrize("source", ["text", "draft model"])
def test_sampled_tokens_keep_their_distribution(fast, source):
    """Each event's count, less the sum of its probabilities, is a martingale. Taking any draft that is likely
    would favour the likeliest token, and the one that came last time."""
    options = {"temperature": 0.12, "top_k": 3, "top_p": 1}
    model = "tiny"
    if source == "draft model":
        model, folder = "alike", fast.log_path.parent
        like = weights(folder, "pages", keys={"attention.layer_norm_rms_epsilon": 3e-4})
        install(folder / "store", model, weights(folder, "pages"), draft=like)
    replies = [fast.ask(**body(seed, options, model, 200, top_logprobs=3)) for seed in range(20)]
    surplus, variance = np.zeros(4), np.zeros(4)
    for reply in replies:
        followed, previous = {}, None
        for place in reply["logprobs"]:
            names = [tuple(other.get("bytes") or ()) for other in place["top_logprobs"]]
            odds = np.exp([other["logprob"] / options["temperature"] for other in place["top_logprobs"]])
            events = np.vstack([np.eye(3), [name == followed.get(previous) for name in names]])
            chances = events @ odds / odds.sum()
            picked = [other["logprob"] for other in place["top_logprobs"]].index(place["logprob"])
            surplus += events[:, picked] - chances
            variance += chances * (1 - chances)
            followed[previous] = previous = names[picked]
    right, drafted = drafts(*replies)
    assert (500 if source == "text" else 1400) < right < drafted - 50 and min(variance[:3]) > 50
    assert all(abs(gap) <= 4 * math.sqrt(spread) for gap, spread in zip(surplus, variance, strict=True))


@pytest.mark.parametrize("damage", ["other tokens", "no model"])
def test_a_draft_model_that_is_of_no_use_is_left_out_with_the_reason(release, tmp_path, damage):
    other = make_model(tmp_path / "other.gguf").read_bytes() if damage == "other tokens" else b"GGUF"
    install(tmp_path / "store", "tiny", weights(tmp_path, "pages"), draft=other)
    with Server(release, tmp_path) as running:
        assert running.ask(**body(1, tokens=8))["eval_count"] == 8
        assert "the draft model is not used: " in running.log


def test_the_switch_and_the_verbose_report(release, tmp_path, monkeypatch):
    weights(tmp_path, "pages")
    command = [release / "burro", "run", tmp_path / "model.gguf", "x", "--verbose", '--format={"const":"0123456789"}']
    reports = {}
    for setting in ("On", "off", "perhaps"):
        monkeypatch.setenv("BURRO_SPECULATION", setting)
        reports[setting] = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stderr
    assert "were right" in reports["On"] and "eval count" in reports["off"] and "were right" not in reports["off"]
    assert "set it to on, off, fixed or eager" in reports["perhaps"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_on_a_gpu_drafts_change_only_the_last_bits_and_a_seed_repeats(release, tmp_path, device, kind):
    stock(tmp_path, kind)
    variables = cuda_driver.driver() if device == "cuda" else vulkan_drivers.lavapipe()
    with Server(release, tmp_path, **variables, BURRO_DEVICE=device) as running:
        for request in (body(1, HOT, tokens=48, format=RUNS), body(SEED, HOT, "drafted", 24, prompt="1")):
            reply, again, expected = (running.ask(**asked) for asked in (request, request, plain(request)))
            assert said(reply) == said(again) and drafts(reply) == drafts(again) and drafts(reply)[0] > 0
            assert reply["response"] == expected["response"]
            found, wanted = ([place["logprob"] for place in one["logprobs"]] for one in (reply, expected))
            # Where two experts nearly tie, the last bits choose.
            assert np.quantile(np.abs(np.subtract(found, wanted)), 0.85 if kind == "experts" else 1) < 0.1


def test_a_draft_model_gives_way_to_a_request_that_needs_its_memory(release, tmp_path):
    """The draft model is the larger by far, so closing it frees enough."""
    main = weights(tmp_path, "pages", kv_heads=2, head_dim=256, layers=8)
    install(tmp_path / "store", "tiny", main, draft=weights(tmp_path, "pages", ffn=32768, layers=3))
    memory = MadeUpMemory(release, tmp_path)
    with Server(memory.build, tmp_path, **FIXED) as running:
        assert drafts(running.ask(**body(2, HOT, tokens=10, prompt="1")))[1] > 0
        memory.server = running
        memory.budget = memory.taken() + (1 << 20)
        reply = running.ask(**body(2, tokens=2, prompt=digits(2, 1200)))
        assert (
            reply["eval_count"] == 2
            and "a request needed its memory" in running.request("/api/ps", method="GET").body.decode()
        )


def test_a_draft_model_is_not_read_from_the_disk(release, tmp_path):
    main, large = weights(tmp_path, "pages"), weights(tmp_path, "pages", ffn=4096, dim=1024, layers=12)
    install(tmp_path / "store", "tiny", main, draft=large)
    with Server(with_memory(release, tmp_path, len(large)), tmp_path, **FIXED) as running:
        assert running.ask(**body(2, tokens=4))["eval_count"] == 4
        assert "the draft model is not used: it does not fit in what is left of the memory" in running.log
