"""The release build's newest x86-64 tiers, run in Bochs where this machine lacks their instructions."""

import json
import platform

import bochs
import logits
import pytest
import this_cpu
import tiny_models

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the guest runs this machine's own x86-64 build"),
]

# Neither processor has the other's tier, so an instruction that strays from one tier into the other is a crash.
PROCESSORS = {"avx512": "tigerlake", "avx-vnni": "arrow_lake"}


@pytest.fixture(params=list(PROCESSORS))
def tier(request):
    has_own_kernels = request.param == "avx512" and this_cpu.is_amd()  # Intel's do not pair Q4_K's products
    if request.param in this_cpu.tiers() and not has_own_kernels:
        pytest.skip(f"this processor runs {request.param} itself, in test_kernels.py")
    return request.param


def emulate(tier, folder, *command):
    status, output = bochs.run(PROCESSORS[tier], command, folder)
    assert status == 0, output
    return output


def test_every_kernel(tier, release, tmp_path):
    assert f"{tier}: ok" in emulate(tier, tmp_path, release / "tests/check_kernels", "1", "4", tier)


def test_the_fastest_tier_is_chosen(tier, release, tmp_path):
    model = logits.convert(release, tiny_models.folder("llama"), tmp_path / "model.gguf", "q8_0")
    report = emulate(tier, tmp_path, release / "burro", "bench", model, "--case", "tg2", "--repeat", "1", "--json")
    assert json.loads(report)["tier"] == tier
