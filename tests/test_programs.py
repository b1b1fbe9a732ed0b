"""Runs each cmocka program and each fuzz target, under the sanitizers."""

import re
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def programs_in(folder, pattern):
    return sorted(source.stem for source in (TESTS / folder).glob(pattern))


def run(command, folder):
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)
    output = result.stdout.decode(errors="replace")
    assert result.returncode == 0, output[-8000:]
    return output


@pytest.mark.parametrize("name", programs_in("unit", "test_*.c"))
def test_unit(sanitized, tmp_path, name):
    output = run([sanitized / "tests" / name], tmp_path)
    assert re.search(r"PASSED +\] [1-9]", output), output
    if skipped := re.findall(r"SKIPPED \] ([a-z]\w+)", output):
        pytest.skip(f"{name} skipped {', '.join(sorted(set(skipped)))}")


@pytest.mark.parametrize("seconds", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", programs_in("fuzz", "fuzz_*.c"))
def test_fuzz(sanitized, tmp_path, name, seconds):
    """New inputs go to the first folder named, so the seeds stay as they are. A failing input is left there too."""
    seeds = TESTS / "fuzz" / "seeds" / name
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    options = ["-seed=1", f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={corpus}/"]
    # A direct child would inherit this process's peak of memory, and libFuzzer would take that for its own.
    output = run(
        ["timeout", "500", sanitized / "tests" / name, *options, corpus, *([seeds] if seeds.exists() else [])], tmp_path
    )
    assert re.search(r"Done [1-9]\d* runs", output), output


def test_the_seeds_of_models_are_whole_models(sanitized, tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZ_MUST_RUN", "1")
    run([sanitized / "tests/fuzz_model", *(TESTS / "fuzz/seeds/fuzz_model").iterdir()], tmp_path)
