"""The sampler's distributions against transformers' logits processors, applied in llama.cpp's order."""

import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
import transformers

# In the order of the arguments of tools/sample.c.
NEUTRAL = {
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "typical_p": 1.0,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repeat_last_n": 64,
}


def sample(build, logits, picks, options, history=()):
    arguments = [picks, 1, *(NEUTRAL | options).values(), *history]
    out = subprocess.check_output([build / "tests/sample", *map(str, arguments)], input=logits.tobytes())
    counts = np.zeros(len(logits))
    for line in out.splitlines():
        token, count = map(int, line.split())
        counts[token] = count
    return counts


def expected_probabilities(logits, options, history=()):
    o = NEUTRAL | options
    start = 0 if o["repeat_last_n"] < 0 else max(0, len(history) - o["repeat_last_n"])
    window = torch.tensor([history[start:]], dtype=torch.long)
    scores = torch.tensor(logits, dtype=torch.float64)[None]
    scores = transformers.RepetitionPenaltyLogitsProcessor(o["repeat_penalty"])(window, scores)
    for token, count in Counter(history[start:]).items():  # transformers lacks these two; this is OpenAI's formula
        scores[0, token] -= count * o["frequency_penalty"] + o["presence_penalty"]
    for name, warper in [
        ("top_k", transformers.TopKLogitsWarper),
        ("typical_p", transformers.TypicalLogitsWarper),
        ("top_p", transformers.TopPLogitsWarper),
        ("min_p", transformers.MinPLogitsWarper),
        ("temperature", transformers.TemperatureLogitsWarper),
    ]:
        if o[name] != NEUTRAL[name]:
            scores = warper(o[name])(window, scores)
    return scores[0].softmax(0).numpy()


def assert_drawn_from(counts, probabilities):
    assert counts[probabilities == 0].sum() == 0
    expected = probabilities * counts.sum()
    common = expected >= 10
    observed, expected = (np.append(x[common], x[~common].sum()) for x in (counts, expected))
    assert observed[:-1].all()
    chi_squared = ((observed - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert chi_squared < len(expected) + 6 * np.sqrt(2 * len(expected))


def random_logits(seed, size, spread):
    return np.random.default_rng(seed).normal(0, spread, size).astype(np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.8, "top_k": 40, "top_p": 0.9},
        {"temperature": 0.3},
        {"temperature": 2.0, "top_p": 0.5},
        {"top_k": 5},
        {"top_k": 1000},
        {"min_p": 0.1, "temperature": 1.5},
        {"typical_p": 0.4},
        {"top_k": 100, "typical_p": 0.8, "top_p": 0.9, "min_p": 0.05, "temperature": 1.2},
        {"repeat_penalty": 1.5, "repeat_last_n": 20},
        {"repeat_penalty": 0.7, "presence_penalty": 0.5, "frequency_penalty": 0.3, "repeat_last_n": -1},
        {"presence_penalty": 2.0, "repeat_last_n": 0},
        {"frequency_penalty": -0.4, "repeat_last_n": 7, "top_k": 10},
    ],
    ids=str,
)
def test_distribution(release, options):
    logits = random_logits(0, 300, 1.5)
    history = np.random.default_rng(1).choice(np.argsort(-logits)[::6], 90).tolist()
    counts = sample(release, logits, 20_000, options, history)
    assert_drawn_from(counts, expected_probabilities(logits, options, history))


@pytest.mark.parametrize("seed", range(20))
def test_filters_keep_exactly_the_same_tokens(sanitized, seed):
    """A huge temperature makes every token that is kept equally likely, so all of them show up."""
    rng = np.random.default_rng(seed)
    logits = random_logits(seed, rng.integers(2, 200), rng.uniform(0.5, 4))
    filters = {"top_k": int(rng.integers(1, 90)), "top_p": rng.random(), "typical_p": rng.random(), "min_p": 0.02}
    options = {name: value for name, value in filters.items() if rng.random() < 0.5} | {"temperature": 1e6}
    kept = expected_probabilities(logits, options) > 0
    assert np.array_equal(sample(sanitized, logits, 20 * kept.sum(), options) > 0, kept)


@pytest.mark.parametrize("options", [{"top_k": 40, "top_p": 0.9}, {"top_p": 0.7}, {"typical_p": 0.5}], ids=str)
def test_full_size_vocabulary(release, options):
    logits = random_logits(2, 151_936, 6)
    assert_drawn_from(sample(release, logits, 300, options), expected_probabilities(logits, options))
