"""One binary for each architecture picks the right kernels, and gets the right results, on older and other CPUs."""

import json
import platform
import re
import subprocess

import logits
import numpy as np
import peers
import pytest
import tiny_models

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the emulated CPUs are set up for an x86-64 host"
)

# The tiers that each can run, fastest first.
TIERS = {"Nehalem": ["plain"], "cortex-a72": ["neon", "plain"], "cortex-a76": ["neon-dot", "neon", "plain"]}


@pytest.fixture(scope="module", params=list(TIERS))
def cpu(request):
    return request.param


@pytest.fixture(scope="module")
def emulate(cpu, release):
    if cpu == "Nehalem":
        qemu, build = ["qemu-x86_64"], release
    else:
        qemu, build = ["qemu-aarch64", "-L", peers.CACHE / "arm64"], release / "arm64"

    def run(program, *arguments):
        result = subprocess.run([*qemu, "-cpu", cpu, build / program, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def model(release, tmp_path_factory):
    target = tmp_path_factory.mktemp("emulated") / "model.gguf"
    return logits.convert(release, tiny_models.folder("qwen3moe-wide"), target, "q4_k_m")


@pytest.mark.slow
def test_every_kernel(cpu, emulate):
    assert sorted(re.findall(r"^(\S+): ok", emulate("tests/check_kernels"), re.MULTILINE)) == sorted(TIERS[cpu])


def test_the_fastest_tier_is_chosen(cpu, emulate, model):
    report = emulate("burro", "bench", model, "--case", "tg2", "--repeat", "1", "--json")
    assert json.loads(report)["tier"] == TIERS[cpu][0]


def test_logits_are_as_near_the_reference_as_this_machines(emulate, release, model, tmp_path):
    tokens = tiny_models.tokens(70)
    np.array(tokens, np.int32).tofile(tmp_path / "tokens")
    emulate("tests/logits", model, "cpu", "69", tmp_path / "tokens", tmp_path / "logits")
    emulated = np.fromfile(tmp_path / "logits", np.float32).reshape(len(tokens), -1)
    reference, native = (logits.from_burro(release, model, tokens, device, 69) for device in ("reference", "cpu"))
    # Each tier rounds in its own way, which sends a few tokens to other experts.
    bound = logits.PEER_FACTOR * logits.kl_divergence(reference, native, 0.9)
    assert logits.kl_divergence(reference, emulated, 0.9) < bound
