"""Prints the seconds that a task took in the C functions of libburro or libllama: MODEL TASK SIZE, and a text on stdin.

They are called through ctypes, whose few microseconds a call do not show.
"""

import ctypes as c
import importlib
import os
import sys
import time
import timeit
from pathlib import Path
from typing import Any

from compare import physical_cores

CONTEXT = 4096


class Sampling(c.Structure):
    _fields_ = (("settings", c.c_int32 * 9), ("seed", c.c_int64))


class Request(c.Structure):
    _fields_ = (
        ("prompt", c.POINTER(c.c_int32)),
        ("prompt_count", c.c_size_t),
        ("sampling", Sampling),
        ("max_tokens", c.c_int64),
        ("context", c.c_int64),
        ("stops_and_callback", c.c_void_p * 4),
    )


class Burro:
    def __init__(self) -> None:
        self.library = c.CDLL(os.environ["BURRO_LIBRARY"])
        self.library.burro_sampling_defaults.restype = Sampling
        self.model = c.c_void_p()

    def call(self, name: str, *arguments: object) -> None:
        error = c.create_string_buffer(2048)
        if getattr(self.library, name)(*arguments, error) != 0:
            sys.exit(c.string_at(c.addressof(error) + c.sizeof(c.c_int)).decode())

    def load(self, path: Path) -> None:
        self.call("burro_model_open", bytes(path), None, c.byref(self.model))

    def tokenize(self, text: bytes) -> tuple[Any, int]:
        tokens, count = c.POINTER(c.c_int32)(), c.c_size_t()
        self.call("burro_tokenize", self.model, text, c.c_size_t(len(text)), 0, c.byref(tokens), c.byref(count))
        return tokens, count.value

    def generate(self, text: bytes, count: int) -> None:
        request = Request(*self.tokenize(text), self.library.burro_sampling_defaults(), count, CONTEXT)
        self.call("burro_generate", self.model, c.byref(request), c.create_string_buffer(256))


class LlamaCpp:
    def __init__(self) -> None:
        self.api = importlib.import_module("llama_cpp.llama_cpp")

    def load(self, path: Path) -> None:
        api = self.api
        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = CONTEXT, physical_cores(), physical_cores()
        self.context, self.vocabulary = api.llama_init_from_model(model, settings), api.llama_model_get_vocab(model)
        self.sampler = api.llama_sampler_chain_init(api.llama_sampler_chain_default_params())
        for stage, arguments in (("top_k", [40]), ("top_p", [0.9, 1]), ("temp", [0.8]), ("dist", [1])):
            api.llama_sampler_chain_add(self.sampler, getattr(api, f"llama_sampler_init_{stage}")(*arguments))

    def tokenize(self, text: bytes) -> tuple[Any, int]:
        tokens = (c.c_int32 * len(text))()
        return tokens, self.api.llama_tokenize(self.vocabulary, text, len(text), tokens, len(text), False, False)

    def generate(self, text: bytes, count: int) -> None:
        api = self.api
        api.llama_memory_clear(api.llama_get_memory(self.context), False)
        tokens, size = self.tokenize(text)
        for _ in range(count):
            if api.llama_decode(self.context, api.llama_batch_get_one(tokens, size)) != 0:
                sys.exit("llama_decode failed")
            tokens[0], size = api.llama_sampler_sample(self.sampler, self.context, -1), 1


def main() -> None:
    model, task, size = sys.argv[1:]
    text = sys.stdin.buffer.read()
    library = Burro() if "BURRO_LIBRARY" in os.environ else LlamaCpp()
    start = time.perf_counter()
    library.load(Path(model))
    library.generate(b"Hello", 1)
    if task == "load":
        print(time.perf_counter() - start)
    elif task == "tokenize":
        print(timeit.timeit(lambda: library.tokenize(text), number=1))
    else:
        replies = timeit.repeat(lambda: library.generate(b"%f" % time.time(), int(size)), number=1, repeat=3)
        print(sorted(replies)[1])


main()
