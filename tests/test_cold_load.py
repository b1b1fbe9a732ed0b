"""A file that is not in the page cache, which other threads read ahead. The benchmark shows what that gains."""

import resource

import cuda_driver
import logits
import numpy as np
import pytest
from placement_support import make_small
from start_up import evict


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Of 80 MB, which a GPU takes in three batches, but with few weights for a token."""
    path = tmp_path_factory.mktemp("cold") / "model.gguf"
    return make_small(path, "qwen3-30b-a3b", layers=3, experts=128, experts_used=1)


def bytes_from_disk():
    return 512 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_it_gives_the_logits_of_a_cached_one(sanitized, model, monkeypatch, device):
    for name, value in cuda_driver.driver(build=sanitized).items():
        monkeypatch.setenv(name, value)
    cached = logits.from_burro(sanitized, model, [300], device, threads=2)
    evict(model)
    before = bytes_from_disk()
    cold = logits.from_burro(sanitized, model, [300], device, threads=2)
    if bytes_from_disk() - before < model.stat().st_size / 2:
        pytest.skip("the temporary folder is not on a local disk")
    assert np.isfinite(cached).all() and np.array_equal(cold, cached)
