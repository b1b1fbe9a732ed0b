"""Every kernel tier that this processor runs agrees with the reference."""

import re
import subprocess

import pytest
import this_cpu


def check_kernels(build, *arguments):
    result = subprocess.run([build / "tests/check_kernels", *arguments], capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


@pytest.mark.parametrize(("build", "seed", "random_cases"), [("release", "1", "4"), ("sanitized", "2", "1")])
def test_every_tier(request, build, seed, random_cases):
    status, output = check_kernels(request.getfixturevalue(build), seed, random_cases)
    assert status == 0, output
    assert re.findall(r"^(\S+): ok", output, re.MULTILINE) == this_cpu.tiers()


def test_attention_in_the_steps_of_serving(release):
    command = [release / "tests/check_attention", "cpu", this_cpu.tiers()[0], "*"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(": ok") == 24


def test_a_tier_that_cannot_run_does_not_pass(release):
    status, output = check_kernels(release, "1", "0", "no-such-tier")
    assert status == 2
    assert output.startswith("no-such-tier: not usable")


@pytest.mark.slow
def test_the_attention_of_each_family_at_its_real_sizes(sanitized):
    status, output = check_kernels(sanitized, "--only", "attention-options")
    assert status == 0, output
