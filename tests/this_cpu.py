"""Which kernel tiers this machine can run, going by what Linux says of it and not by burro's own detection."""

import platform
import re
from pathlib import Path

AVX2 = {"avx2", "fma", "f16c"}
# Fastest first.
NEEDS = {
    "x86_64": {
        "avx512": AVX2 | {"avx512bw", "avx512dq", "avx512vl", "avx512_vnni"},
        "avx-vnni": AVX2 | {"avx_vnni"},
        "avx2": AVX2,
    },
    "aarch64": {"neon-dot": {"asimddp"}, "neon": set()},
}


def tiers() -> list[str]:
    flags = " ".join(re.findall(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return [tier for tier, needs in NEEDS.get(platform.machine(), {}).items() if needs <= {*flags.split()}] + ["plain"]


def is_amd() -> bool:
    return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
