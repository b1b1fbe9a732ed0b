"""What is timed. A row takes a contender and a size, and gives seconds by the client's clock."""

import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import peers
import pull_speed
import tokenizer_speed
from embedding_speed import WORDS
from start_up import evict, supply_memory

from everything import stock
from everything.programs import Body, Client, Needs, Program, RefusedError

ENOUGH_SECONDS, MOST_REPEATS = 1.0, 21
TINY = Needs("tiny")


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def typical(measure: Callable[[], float]) -> float:
    """The median of as many runs as a second allows."""
    start, samples = time.perf_counter(), [measure()]
    while time.perf_counter() - start < ENOUGH_SECONDS and len(samples) < MOST_REPEATS:
        samples.append(measure())
    return statistics.median(samples)


def repeated(work: Callable[[], object]) -> float:
    return typical(partial(once, work))


def words(count: int) -> str:
    """That no cache has seen, of about a token each."""
    return " ".join(random.choices([word for word in WORDS.split() if len(word) < 8], k=count))


def said(text: str) -> list[Body]:
    return [{"role": "user", "content": text}]


APIS: dict[str, Callable[[str, int], tuple[str, Body]]] = {
    "Ollama's chat": lambda text, n: ("/api/chat", {"messages": said(text), "options": {"num_predict": n}}),
    "OpenAI's chat": lambda text, n: ("/v1/chat/completions", {"messages": said(text), "max_tokens": n}),
    "OpenAI's completions": lambda text, n: ("/v1/completions", {"prompt": text, "max_tokens": n}),
    "OpenAI's responses": lambda text, n: ("/v1/responses", {"input": text, "max_output_tokens": n}),
    "Anthropic's messages": lambda text, n: ("/v1/messages", {"messages": said(text), "max_tokens": n}),
}
# Where the contenders' defaults differ, these decide.
SAMPLING = {"temperature": 0.8, "top_p": 0.9}


def chat(client: Client, text: str, tokens: int, **fields: object) -> int:
    """Gives the reply's tokens."""
    path, body = APIS["OpenAI's chat"](text, tokens)
    return int(client.ask(path, body | SAMPLING | fields)["usage"]["completion_tokens"])


def for_tokens(wanted: int, reply: Callable[[], int]) -> float:
    """A random model may end early."""
    start = time.perf_counter()
    count = reply()
    return (time.perf_counter() - start) * wanted / count


def warmed(program: Program, needs: Needs, measure: Callable[[Client], float]) -> float:
    with program.serving(needs) as client:
        chat(client, "Hello", 2)
        return measure(client)


def start_up(program: Program, _: int) -> float:
    def start() -> float:
        began = time.perf_counter()
        with program.serving(TINY) as client:
            chat(client, "Hello", 1)
            return time.perf_counter() - began

    return typical(start)


def read_from_disk(path: Path) -> None:
    evict(path)
    supply_memory(2 * path.stat().st_size)


def read_from_cache(path: Path) -> None:
    path.read_bytes()
    supply_memory(2 * path.stat().st_size)


def read_after_idling(path: Path) -> None:
    """Long enough for a virtual machine to hand its free memory back."""
    path.read_bytes()
    time.sleep(10)


def load(prepare: Callable[[Path], None], program: Program, _: int) -> float:
    def start() -> float:
        prepare(stock.weights("large"))
        began = time.perf_counter()
        with program.serving(Needs("large")) as client:
            chat(client, "1", 1)
            return time.perf_counter() - began

    return statistics.median(start() for _ in range(3))


def with_store(program: Program) -> None:
    if not program.has_store:
        raise RefusedError("it has no store")


def switch(program: Program, _: int) -> float:
    with_store(program)
    stock.weights("small")

    def there_and_back(client: Client) -> None:
        chat(replace(client, model="small"), "1", 1)
        chat(client, "1", 1)

    return warmed(program, Needs("large"), lambda client: min(once(partial(there_and_back, client)) for _ in range(2)))


def pull(program: Program, megabytes: int) -> float:
    with_store(program)
    with pull_speed.mock_registry.MockRegistry() as registry:
        os.environ.update(registry.environment)
        registry.add_model("library/large:latest", model=os.urandom(1_000_000) * megabytes)
        times = []
        for _ in range(3):
            supply_memory(2_000_000 * megabytes)
            times.append(pull_speed.time_pull(program.name, f"{registry.host}/library/large")[0])
        return statistics.median(times)


def create(program: Program, _: int) -> float:
    with_store(program)
    with tempfile.TemporaryDirectory() as folder, program.serving(replace(TINY, store=Path(folder))) as client:
        Path(folder, "Modelfile").write_text(f"FROM {shutil.copy(stock.weights('large'), Path(folder, 'a.gguf'))}\n")
        times = []
        for _ in range(3):
            supply_memory(2 * stock.weights("large").stat().st_size)
            times.append(once(partial(program.command, client, "create", "made", "-f", Path(folder, "Modelfile"))))
            program.command(client, "rm", "made")
        return statistics.median(times)


def listing(program: Program, models: int) -> float:
    with_store(program)
    with tempfile.TemporaryDirectory() as folder:
        weights = stock.weights("tiny").read_bytes()
        stock.server_support.install(Path(folder), "tiny", weights)
        with program.serving(replace(TINY, store=Path(folder))) as client:
            for number in range(1, models):
                client.send("/api/copy", {"source": "tiny", "destination": f"copy{number}"})
            return repeated(partial(program.command, client, "list"))


def command(program: Program, _: int, *arguments: str) -> float:
    with_store(program)

    def measure(client: Client) -> float:
        client.send("/api/create", {"model": "brief", "from": "tiny", "parameters": {"num_predict": 1}})
        program.command(client, *arguments)
        return repeated(partial(program.command, client, *arguments))

    return warmed(program, TINY, measure)


def through(api: str, program: Program, tokens: int) -> float:
    def stream(client: Client) -> int:
        path, body = APIS[api](words(8), tokens)
        events = client.send(path, body | SAMPLING | {"stream": True, "stream_options": {"include_usage": True}})
        counts = re.findall(rb'"(?:completion_tokens|output_tokens|eval_count)": ?([1-9]\d*)', events)
        if not counts:
            raise RefusedError("its stream counts no tokens")
        return int(counts[-1])

    return warmed(program, TINY, lambda client: typical(partial(for_tokens, tokens, partial(stream, client))))


def real_text(size: int) -> str:
    sample = tokenizer_speed.sample_text()
    return (sample * (size // len(sample) + 1))[:size]


def tokenize(program: Program, megabytes: int) -> float:
    path, body = "/api/tokenize" if program.has_store else "/tokenize", {"content": real_text(megabytes * 1_000_000)}
    return warmed(program, TINY, lambda client: repeated(partial(client.send, path, body)))


def record(count: int) -> Body:
    kinds: list[Body] = [{"type": "string", "maxLength": 20}, {"type": "boolean"}, {"enum": ["low", "high"]}]
    properties = {f"field_{i}": kinds[i % len(kinds)] | {"description": f"Detail {i}"} for i in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def long_chat(program: Program, messages: int) -> float:
    """The next turn, when all before it is cached."""
    history = [{"role": ("user", "assistant")[i % 2], "content": words(20)} for i in range(messages)]
    functions = [{"name": f"tool_{i}", "description": words(10), "parameters": record(3)} for i in range(messages // 5)]
    tools = [{"type": "function", "function": function} for function in functions]

    def measure(client: Client) -> float:
        def turn() -> None:
            chat(client, "", 1, messages=history + said(words(8)), tools=tools)

        turn()
        return repeated(turn)

    return warmed(program, replace(TINY, context=stock.CONTEXT), measure)


def schema(program: Program, properties: int) -> float:
    def reply(client: Client) -> int:
        fresh = record(properties) | {"title": words(4)}
        return chat(
            client, "Go", 32, response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": fresh}}
        )

    return warmed(program, TINY, lambda client: typical(partial(for_tokens, 32, partial(reply, client))))


def sampling(program: Program, tokens: int) -> float:
    options = {"top_k": 0, "top_p": 0.95, "min_p": 0.01, "typical_p": 0.95, "temperature": 0.8, "repeat_penalty": 1.1}
    options |= {"presence_penalty": 0.5, "frequency_penalty": 0.5, "repeat_last_n": 256}

    def reply(client: Client) -> int:
        if not program.has_store:
            return chat(client, "1", tokens, **options)
        body = {"messages": said("1"), "stream": False, "options": options | {"num_predict": tokens}}
        return int(client.ask("/api/chat", body)["eval_count"])

    return warmed(program, Needs("wide"), lambda client: typical(partial(for_tokens, tokens, partial(reply, client))))


def context(program: Program, tokens: int) -> float:
    needs = replace(TINY, context=stock.CONTEXT)
    return warmed(program, needs, lambda client: repeated(lambda: chat(client, words(tokens), 32)))


def clients(program: Program, count: int) -> float:
    def measure(client: Client) -> float:
        with ThreadPoolExecutor(count) as pool:
            prompts = [str(random.getrandbits(24)) for _ in range(count)]
            return for_tokens(8 * count, lambda: sum(pool.map(lambda prompt: chat(client, prompt, 8), prompts)))

    return warmed(program, Needs("small", context=256, clients=count), measure)


def embeddings(program: Program, count: int) -> float:
    def embed(client: Client, texts: int) -> None:
        client.send("/v1/embeddings", {"input": [words(random.randint(6, 18)) for _ in range(texts)]})

    with program.serving(Needs("embedder", context=256, clients=16)) as client:
        embed(client, 1)
        return repeated(partial(embed, client, count))


def in_process(language: str, task: str, program: Program, size: int) -> float:
    """Through libburro, and through llama-cpp-python on the peer's own libraries."""
    if program.name == "burro":
        paths = [peers.ROOT / "python", peers.ROOT / "python/llama-cpp"]
        variables = {"BURRO_LIBRARY": str(program.path.parent / "libburro.so"), "BURRO_SPECULATION": "off"}
    elif program.name == "llama.cpp":
        paths, variables = [peers.source("llama.cpp").parents[1]], {"LLAMA_CPP_LIB_PATH": str(program.path.parent)}
    else:
        raise RefusedError("it has no such package")
    script = [
        sys.executable,
        Path(__file__).with_name(f"through_{language}.py"),
        stock.weights("tiny"),
        task,
        str(size),
    ]
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, [*paths, peers.ROOT / "bench"]))}
    text = real_text(size * 1_000_000) if task == "tokenize" else ""
    for _ in range(2 if task == "load" else 1):  # the first brings the files into the page cache
        result = subprocess.run(list(map(str, script)), env=environment, input=text, capture_output=True, text=True)
        if result.returncode != 0:
            raise RefusedError(result.stderr[-300:])
    return float(json.loads(result.stdout))


@dataclass(frozen=True)
class Row:
    title: str  # with a place for the size
    measure: Callable[[Program, int], float]
    sizes: tuple[int, ...] = (0,)


ROWS = [
    Row("Start to a first token, tiny model", start_up),
    Row("Start to a first token, 0.8 GB cached", partial(load, read_from_cache)),
    Row("Start to a first token, 0.8 GB cached, after idling", partial(load, read_after_idling)),
    Row("Start to a first token, 0.8 GB on disk", partial(load, read_from_disk)),
    Row("Switching models and back", switch),
    Row("Pull of {:,} MB", pull, (50, 500)),
    Row("`create` from 0.8 GB", create),
    Row("`list` of {} models", listing, (50, 500)),
    Row("`show`", lambda program, size: command(program, size, "show", "tiny")),
    Row("`run` for one token", lambda program, size: command(program, size, "run", "brief", "Hello")),
    *(Row(f"{api}, streaming {{}}", partial(through, api), (1, 200)) for api in APIS),
    Row("Tokenizing {} MB", tokenize, (1, 10)),
    Row("A turn after {} messages, with a fifth as many tools", long_chat, (50, 500)),
    Row("32 tokens by a schema of {:,} properties", schema, (100, 1000)),
    Row("{} tokens from 262,144, with every option", sampling, (50,)),
    Row("A prompt of {:,} tokens, tiny model", context, (3200, 32000)),
    Row("8 tokens for each of {} clients, qwen3-0.6b", clients, (1, 8, 64)),
    Row("Embedding {:,} texts", embeddings, (1, 100, 1000)),
    Row("Python: import and load", partial(in_process, "python", "load")),
    Row("Python: streaming {}", partial(in_process, "python", "stream"), (1, 200)),
    Row("Python: tokenizing {} MB", partial(in_process, "python", "tokenize"), (1, 10)),
    Row("C library: load", partial(in_process, "c", "load")),
    Row("C library: generating {}", partial(in_process, "c", "generate"), (1, 200)),
    Row("C library: tokenizing {} MB", partial(in_process, "c", "tokenize"), (1, 10)),
]
