"""A pytest plugin, so that the tests of the server and of the commands make their model once."""

import pytest
from server_support import make_model


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model") / "tiny.gguf")
