"""The accuracy bounds on trained models. The first run downloads two models and takes many minutes."""

import accuracy
import conversion
import pytest
import trained_models

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("row", accuracy.ROWS)
def test_the_back_ends_keep_their_bounds(release, row):
    results = list(accuracy.measure(release, row))
    assert len(results) >= len(accuracy.BATCHES)
    assert all(result.passed for result in results), "\n".join(map(str, [accuracy.HEADER, *results]))


@pytest.mark.parametrize("mix", conversion.MIXES)
@pytest.mark.parametrize("model", trained_models.REPOSITORIES)
def test_quantising_loses_no_more_than_llama_quantize(release, model, mix):
    ours, theirs = conversion.compare(release, model, mix)
    assert ours.rms_errors.keys() == theirs.rms_errors.keys()
    assert all(error <= theirs.rms_errors[kind] for kind, error in ours.rms_errors.items())
    assert ours.divergence <= theirs.divergence
