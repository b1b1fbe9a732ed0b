"""CUDA's attention and routing agree with the reference on what serving brings, and its shortlists with a sort."""

import os
import re
import subprocess

import cuda_driver
import pytest

TIERS = {"h100": "hopper", "geforce": "mma", "turing": "mma"}
CHANGES = {"turing": {"capability": 80}}  # what counts is its shared memory, and a quick build has no code for it


def passed(tool, card, *arguments, **script):
    environment = os.environ | cuda_driver.driver(cuda_driver.card(card, **CHANGES.get(card, {})), **script)
    command = [tool, "libcuda.so.1", TIERS[card], *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return re.findall(r"^(\S+): ok", result.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("card", "case"),
    [
        ("h100", "128-deep"),
        ("h100", "64-window"),
        ("h100", "64-huge-queries"),
        ("h100", "options-64"),
        ("geforce", "64-odd"),
        ("turing", "128-padded"),
        ("turing", "256-padded"),
    ],
)
def test_usual_and_awkward_steps(release, card, case):
    assert passed(release / "tests/check_attention", card, case) == [case]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "pattern", "count"),
    [("h100", "*", 24), ("geforce", "128-*", 3), ("turing", "[12]*", 5), ("turing", "options-l*", 3)],
)
def test_every_case(release, card, pattern, count):
    assert len(passed(release / "tests/check_attention", card, pattern, seed=count)) == count


@pytest.mark.slow
def test_kernels_under_the_sanitizers(sanitized):
    cases = passed(sanitized / "tests/check_attention", "h100", "*-padded", build=sanitized)
    assert cases == ["128-padded", "256-padded"]


def test_shortlists(release):
    widths = ["1", "3", "127", "128", "129", "1025", "16385", "151936"]
    assert passed(release / "tests/check_shortlist", "h100", *widths) == widths


@pytest.mark.slow
def test_shortlists_of_the_largest_vocabularies(release):
    widths = ["262400", "900001"]
    assert passed(release / "tests/check_shortlist", "turing", *widths) == widths


def test_routes(release):
    assert passed(release / "tests/check_routes", "h100") == ["routes"]
