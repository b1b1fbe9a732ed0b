"""Vulkan's attention and routing agree with the reference on what serving brings, and its shortlists with a sort."""

import os
import re
import subprocess

import pytest
import vulkan_drivers

SHORT_ROWS = ["1", "3", "127", "128", "129", "513", "1025", "16385"]


def passed(tool, driver, *arguments):
    command = [tool, driver["VK_DRIVER_FILES"], *arguments]
    result = subprocess.run(command, env=os.environ | driver, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert vulkan_drivers.objections(result.stdout) == []
    return re.findall(r"^(\S+): ok", result.stdout, re.MULTILINE)


def test_usual_and_awkward_steps(sanitized):
    driver = vulkan_drivers.lavapipe() | {"ASAN_OPTIONS": "detect_leaks=0"}  # lavapipe's compiler leaks
    assert len(passed(sanitized / "tests/check_attention", driver, "plain", "64-*")) == 10


@pytest.mark.parametrize(
    ("subgroup_size", "tier", "case"), [(8, "matrix", "128-deep"), (4, "dot", "64-window"), (16, "dot", "128-usual")]
)
def test_other_kernels(release, subgroup_size, tier, case):
    driver = vulkan_drivers.lavapipe(subgroup_size) | vulkan_drivers.validation()
    assert passed(release / "tests/check_attention", driver, tier, case) == [case]


@pytest.mark.slow
@pytest.mark.parametrize(("subgroup_size", "tier"), [(8, "matrix"), (4, "plain"), (8, "dot"), (16, "plain")])
def test_every_case(release, subgroup_size, tier):
    driver = vulkan_drivers.lavapipe(subgroup_size) | vulkan_drivers.validation()
    assert len(passed(release / "tests/check_attention", driver, tier, "*")) == 24


@pytest.mark.parametrize("subgroup_size", vulkan_drivers.SUBGROUP_SIZES)
def test_shortlists(release, subgroup_size):
    driver = vulkan_drivers.lavapipe(subgroup_size) | vulkan_drivers.validation()
    widths = [*SHORT_ROWS, "151936"]
    assert passed(release / "tests/check_shortlist", driver, "plain", *widths) == widths


@pytest.mark.slow
def test_shortlists_of_the_largest_vocabularies(release):
    widths = ["262400", "900001"]
    assert passed(release / "tests/check_shortlist", vulkan_drivers.lavapipe(), "plain", *widths) == widths


def test_routes(release):
    assert passed(release / "tests/check_routes", vulkan_drivers.lavapipe(), "plain") == ["routes"]
