"""Check burro's accuracy on trained models, as the mean KL divergence over 2,048 tokens of real text.

The reference back end is held to transformers in fp32, and a fast back end to the reference on the same file, at a
batch size for each kernel shape. What the fast back end is compared with is cached (4 GB). BURRO_KERNELS chooses a
lower tier.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import chosen_types
import llama_cpp
import logits
import numpy as np
import trained_models
from logits import Floats
from peers import ROOT

ROWS = (
    *(f"smollm2:{mix}" for mix in ("bf16", "q8_0", "q4_k_m", "q4_0")),
    *(f"gpt2:{mix}" for mix in ("f32", "f16", "q4_k_m", "q5_k", "q6_k")),
    *(f"gpt2:{name.lower()}" for name in chosen_types.TUNED),
    "gpt2:grids",  # the seven types that have one, by turns; making a whole file of each takes minutes
)
# For a machine with no network.
HOME_MADE_ROWS = (*(f"home-dense:{mix}" for mix in ("f32", "q8_0", "q4_k_m", "q4_0")), "home-experts:q4_k_m")
UNQUANTIZED = ("bf16", "f32")
BATCHES = (1, 8, 512)
REFERENCE_SOURCES = ("src/backends/reference", "src/models")
HEADER = f"{'file':21}{'back end':15}{'batch':>5}  {'against':14}{'KL':>9}{'llama.cpp':>11}{'bound':>10}"


@dataclass(frozen=True)
class Result:
    row: str
    device: str
    batch: int
    against: str
    divergence: float
    bound: float
    peer: float | None = None

    @property
    def passed(self) -> bool:
        return self.divergence < self.bound

    def __str__(self) -> str:
        peer = "" if self.peer is None else f"{self.peer:.2e}"
        return (
            f"{self.row:21}{self.device:15}{self.batch:5}  {self.against:14}{self.divergence:9.2e}{peer:>11}"
            f"{self.bound:10.1e}{'' if self.passed else '  FAILED'}"
        )


def make_file(build: Path, model: str, mix: str, scratch: Path) -> Path:
    """Quantised files are llama-quantize's, as most of those that people download are."""
    exact = logits.convert(build, trained_models.folder(model), scratch / "exact.gguf")
    if mix.upper() in chosen_types.TUNED or mix == "grids":
        names = cycle(chosen_types.WITH_GRIDS if mix == "grids" else [mix])
        return chosen_types.quantize(
            exact, scratch / f"{mix}.gguf", lambda tensor: next(names) if tensor.startswith("blk.") else "Q6_K"
        )
    return exact if mix in UNQUANTIZED else llama_cpp.quantize(exact, scratch / f"{mix}.gguf", mix)


def measure(build: Path, row: str, device: str = "cpu", batches: Sequence[int] = BATCHES) -> Iterator[Result]:
    model, mix = row.split(":")
    with tempfile.TemporaryDirectory() as scratch:
        file = make_file(build, model, mix, Path(scratch))
        sources = sorted(path for name in REFERENCE_SOURCES for path in (ROOT / name).glob("*.[ch]"))
        cache = trained_models.cache_folder(model, mix, [file, *sources])

        def burro(on: str, batch: int) -> Floats:
            return trained_models.run(model, lambda tokens: logits.from_burro(build, file, tokens, on, batch))

        def peer_divergence(batch: int) -> Floats:
            peer = trained_models.run(model, lambda tokens: llama_cpp.logits(file, tokens, batch))
            return np.array([logits.kl_divergence(reference, peer)], np.float32)

        reference = trained_models.cached(cache / "reference.npy", lambda: burro("reference", BATCHES[-1]))
        if mix in UNQUANTIZED:
            divergence = logits.kl_divergence(trained_models.transformers_logits(model), reference)
            yield Result(row, "reference", BATCHES[-1], "transformers", divergence, logits.REFERENCE_BOUND)
        label = f"{device} {logits.tier_in_use(build, file, device)}"
        for batch in batches:
            peer = float(trained_models.cached(cache / f"llama.cpp-{batch}.npy", partial(peer_divergence, batch))[0])
            bound = max(logits.FAST_BOUND, logits.PEER_FACTOR * peer)
            divergence = logits.kl_divergence(reference, burro(device, batch))
            yield Result(row, label, batch, "reference", divergence, bound, peer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", action="append", choices=ROWS + HOME_MADE_ROWS, help="may be repeated")
    parser.add_argument("--offline", action="store_true", help="default to models trained here, not published ones")
    parser.add_argument("--batch", action="append", type=int, help=f"may be repeated; by default {BATCHES}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a build that has the test programs")
    options = parser.parse_args()
    print(HEADER)
    passed = True
    for row in options.row or (HOME_MADE_ROWS if options.offline else ROWS):
        for result in measure(options.build, row, options.device, options.batch or BATCHES):
            print(result, flush=True)
            passed &= result.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
