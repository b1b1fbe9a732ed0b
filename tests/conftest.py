"""Fixtures for every test: where the built programs are, and an environment that touches nothing of the user's."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def release():
    """The optimised build: burro, libburro.so, and the test programs under tests/."""
    return ROOT / "build"


@pytest.fixture(scope="session")
def sanitized():
    """The same programs under AddressSanitizer and UBSan, and the fuzz targets. Prefer it unless speed matters."""
    return ROOT / "build" / "sanitize"


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OLLAMA_", "BURRO_")) and name != "BURRO_DEV_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("BURRO_HOME", str(tmp_path / "burro-home"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "store"))
