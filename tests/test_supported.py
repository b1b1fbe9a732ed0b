"""The cells of docs/supported.md: each family and weight type on each back end, through `burro serve`."""

from concurrent.futures import ThreadPoolExecutor

import chosen_types
import cuda_driver
import gguf
import gguf_files
import llama_cpp
import logits
import numpy as np
import pytest
import tiny_models
import vulkan_drivers
from gpu_checks import quick_if
from server_support import Server, install
from test_families import SLOW_HERE, WEIGHT_TYPES, comparable_share

RECURRENT = ("qwen35", "qwen35moe", "qwen3next")
FAMILIES = (
    *("llama3", "mistral-window", "mixtral", "mistral3", "qwen2", "qwen3-yarn", "qwen3moe", "gpt2"),
    *("granite", "phi2", "phi3", "phi3-longrope", "gemma", "gemma3"),
    *("gemma2", "gemma4-e2b", "gemma4-12b", "gemma4-26b"),
    *RECURRENT,
    *("gpt-oss", "deepseek2-lite", "deepseek3", "glm4moelite"),
)
SHARED_START = tiny_models.TRAINING_TEXT[:200]  # longer than a page, a window and an original context
ENDINGS = ("", " Hello world!", " What is the capital of France?")
TOP = 20
# A fast back end may cost FAST_BOUND, which is half the variance of a logit's error. This is five deviations,
# because some 30,000 errors are held to it, of which a few would pass four.
ROUGH = 5 * (2 * logits.FAST_BOUND) ** 0.5


@pytest.fixture(scope="module", params=[quick_if(name == "cpu", name) for name in ("cpu", "vulkan", "cuda")])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def server(release, sanitized, tmp_path_factory, device):
    folder = tmp_path_factory.mktemp(device)
    variables = {"BURRO_DEVICE": device, "BURRO_SYSTEM_ROOT": str(folder / "machine-without-gpus")}
    if device != "cpu":
        variables |= vulkan_drivers.lavapipe() if device == "vulkan" else cuda_driver.driver()
    with Server(sanitized if device == "cuda" else release, folder, **variables) as running:
        yield running


def assert_served_as(server, device, name, file, outside_logits, share, bound):
    """One request alone, then three at once that start in the cache. Each is scored again from nothing."""

    def ask(ending):
        options = {"temperature": 0, "num_predict": 6}
        return server.ask(model=name, prompt=SHARED_START + ending, options=options, logprobs=True, top_logprobs=TOP)

    install(server.log_path.parent / "store", name, file.read_bytes())
    first = ask(" there")
    with ThreadPoolExecutor() as pool:
        later = list(pool.map(ask, ENDINGS))
    (loaded,) = server.client.ps().models
    server.ask(model=name, keep_alive=0)
    assert (loaded.size_vram > 0) == (device != "cpu")
    assert first["prompt_cached_count"] == 0
    # A recurrent state is kept 16 tokens before a prompt's end.
    assert min(reply["prompt_cached_count"] for reply in later) >= (48 if name in RECURRENT else 64)

    errors = []
    for reply in (first, *later):
        rows = outside_logits(reply["context"])
        for at, place in enumerate(reply.get("logprobs", []), reply["prompt_eval_count"]):
            expected = logits.log_softmax(rows[at - 1])
            found = [place["logprob"], *(other["logprob"] for other in place["top_logprobs"])]
            errors.append(
                np.abs(found - np.array([expected[reply["context"][at]], *np.sort(expected)[::-1][:TOP]])).max()
            )
    assert len(errors) >= 12
    assert np.quantile(errors, share) < bound


@pytest.mark.parametrize("variant", [quick_if(name in SLOW_HERE, name) for name in FAMILIES])
def test_a_family_is_served_as_transformers_runs_it(release, server, device, tmp_path, variant):
    folder = tiny_models.folder(variant)
    file = logits.convert(release, folder, tmp_path / "model.gguf")

    def outside(tokens):
        return logits.from_transformers(folder, tokens)

    # CUDA multiplies F32 weights as fp16. That tips a tie between experts here, and a state carries it to later tokens.
    bound = ROUGH if (device, variant) == ("cuda", "qwen35moe") else 0.02
    assert_served_as(server, device, variant, file, outside, comparable_share(variant), bound)


def pair_nibbles(file):
    """Rewrites MXFP4 as Ollama first stored it: type 4, with neighbouring weights in each byte."""
    for tensor in gguf.GGUFReader(file, "r+").tensors:
        if tensor.tensor_type.name == "MXFP4":
            blocks = tensor.data.reshape(-1, 17)
            codes = np.hstack([blocks[:, 1:] & 15, blocks[:, 1:] >> 4])
            blocks[:, 1:] = codes[:, ::2] | codes[:, 1::2] << 4
            *_, type_id, _offset = tensor.field.parts
            type_id[0] = 4


@pytest.mark.slow
@pytest.mark.parametrize("name", [*WEIGHT_TYPES, "MXFP4_PAIRED"])
def test_a_weight_type_is_served_as_llama_cpp_runs_it(release, server, device, tmp_path, name):
    source = logits.convert(release, tiny_models.folder("llama-wide"), tmp_path / "f32.gguf")
    known_as = name.removesuffix("_PAIRED")
    file = chosen_types.pure(source, tmp_path / "model.gguf", known_as)
    assert set(gguf_files.types(file).values()) == {"F32", known_as}
    widened = llama_cpp.widen(file, tmp_path / "widened.gguf")
    if name != known_as:
        pair_nibbles(file)
    assert_served_as(server, device, name.lower(), file, lambda tokens: llama_cpp.logits(widened, tokens), 1, ROUGH)
