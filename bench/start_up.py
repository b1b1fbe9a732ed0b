"""Time to the first token of `burro run`, the peak memory of all its processes, and its load from a cold disk."""

import contextlib
import json
import mmap
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from contenders import run

PROMPT = "1234567890123456"  # a token a digit
REPLY_BYTES = 128
DISK_READERS, DISK_READ_BYTES = 4, 4 << 20


@dataclass(frozen=True)
class StartUp:
    seconds: float
    peak_bytes: int


def peak_of_tree(root: int) -> int:
    """The sum of each process's own peak, so shared pages count again in each and it can only overstate."""
    parents, peaks = {}, {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            fields = dict(re.findall(r"^(Pid|PPid|VmHWM):\s+(\d+)", status.read_text(errors="replace"), re.MULTILINE))
            parents[int(fields["Pid"])] = int(fields["PPid"])
            peaks[int(fields["Pid"])] = int(fields.get("VmHWM", 0)) * 1024
    tree = [root]
    for member in tree:
        tree += [pid for pid, parent in parents.items() if parent == member]
    return sum(peaks[pid] for pid in tree)


def measure(burro: Path, model: Path) -> StartUp:
    """The reply is cut off after REPLY_BYTES. The seed keeps chance from ending it sooner."""
    started = time.perf_counter()
    with subprocess.Popen(
        [burro, "run", model, PROMPT, "-o", "seed=1"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            assert process.stdout
            process.stdout.read(1)
            seconds = time.perf_counter() - started
            if len(process.stdout.read(REPLY_BYTES)) < REPLY_BYTES:
                raise RuntimeError(f"burro run {model} ended before its memory could be read")
            return StartUp(seconds, peak_of_tree(process.pid))
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def evict(file: Path) -> None:
    """From the page cache, which needs no privilege."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def supply_memory(size: int) -> None:
    """A virtual machine may hand free memory back to its host within seconds, and get it again at under 1 GB/s."""
    size = min(size, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2)
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))


def disk_rate(file: Path) -> float:
    """Bytes a second, with several large reads in flight that pass by the page cache."""
    size, descriptor = file.stat().st_size, os.open(file, os.O_RDONLY | os.O_DIRECT)

    def read_share(reader: int) -> None:
        with mmap.mmap(-1, DISK_READ_BYTES, mmap.MAP_PRIVATE) as aligned:
            aligned.madvise(mmap.MADV_HUGEPAGE)
            for offset in range(reader * DISK_READ_BYTES, size, DISK_READERS * DISK_READ_BYTES):
                os.preadv(descriptor, [aligned], offset)

    try:
        started = time.perf_counter()
        with ThreadPoolExecutor(DISK_READERS) as readers:
            list(readers.map(read_share, range(DISK_READERS)))
        return size / (time.perf_counter() - started)
    finally:
        os.close(descriptor)


def plain_read_rate(file: Path) -> float:
    """Bytes a second into the page cache, as `cat` reads."""
    evict(file)
    supply_memory(file.stat().st_size)
    piece = bytearray(DISK_READ_BYTES)
    started = time.perf_counter()
    with file.open("rb", buffering=0) as opened:
        while opened.readinto(piece):
            pass
    return file.stat().st_size / (time.perf_counter() - started)


def loaded_bytes(burro: Path, model: Path) -> int:
    """Less than the file, in which a table of embeddings stays."""
    (device,) = json.loads(run([burro, "plan", model, "--device=cpu", "--json"]).stdout)["devices"]
    return int(device["weight_bytes"])


def load_seconds(burro: Path, model: Path) -> float:
    """From the request until the model is ready, with its worker's start and its tokenizer."""
    notes = run([burro, "run", model, "1", "--device=cpu", "--verbose", "-o", "num_predict=1"]).stderr
    ((number, unit),) = re.findall(r"load duration: +([\d.]+)(m?s)", notes)
    return float(number) / (1000 if unit == "ms" else 1)


def cold_load_seconds(burro: Path, model: Path) -> float:
    evict(model)
    supply_memory(2 * model.stat().st_size)
    blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
    seconds = load_seconds(burro, model)
    if 512 * (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - blocks) < model.stat().st_size / 2:
        raise RuntimeError(f"{model} stayed in memory; set BURRO_DEV_CACHE to a folder on a local disk")
    return seconds
