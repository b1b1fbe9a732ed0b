"""Time replies of a trained model with and without speculation, by kind of text, through `burro serve`.

The texts are from Python's own library and manual. burro's odds and costs were chosen on other parts of them.
"""

import argparse
import inspect
import os
import pkgutil
import sys
from dataclasses import dataclass, field
from pydoc_data.topics import topics
from typing import Any

import peers
from compare import print_table
from contenders import run
from serving import BURRO, chat, said, serving

STORE = peers.CACHE / "speculation"
MODEL = "hf.co/HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"
DRAFT = "hf.co/HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"


@dataclass(frozen=True)
class Task:
    prompts: list[str]
    bar: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    start: str = ""  # of the reply
    stop: list[str] = field(default_factory=list)


def edit(function: str, change: str) -> str:
    return f"```python\n{inspect.getsource(pkgutil.resolve_name(function))}```\n{change} Give the whole new function."


def quote(topic: str, wanted: str) -> str:
    paragraphs = (" ".join(paragraph.split()) for paragraph in topics[topic][:2200].split("\n\n"))
    return "\n\n".join([*paragraphs, f"Quote word for word the part of this text that {wanted}."])


PERSON = {
    "type": "object",
    "properties": {
        "full_name": {"type": "string", "maxLength": 40},
        "year_of_birth": {"type": "integer"},
        "field_of_work": {"enum": ["theoretical physics", "organic chemistry", "pure mathematics"]},
        "has_nobel_prize": {"type": "boolean"},
    },
    "required": ["full_name", "year_of_birth", "field_of_work", "has_nobel_prize"],
}
EDITS = [
    edit("fnmatch.filter", "Rename the parameter `names` to `paths`."),
    edit("colorsys.rgb_to_hsv", "Add type annotations."),
    edit("shlex.quote", "Raise a TypeError if the argument is no string."),
]
QUOTES = [
    quote("truth", "says which objects are false"),
    quote("del", "is about deleting a name"),
    quote("while", "describes break and continue"),
]
LONG_EDITS = [
    edit("textwrap.dedent", "Rename the variable `margin` to `common`."),
    edit("glob._iglob", "Rename the variable `dirs` to `folders`."),
]
TASKS = {
    "Renaming in a long function, the code alone": Task(LONG_EDITS, "2x", start="```python\n", stop=["```"]),
    "Editing a short function, the code alone": Task(EDITS, "2x", start="```python\n", stop=["```"]),
    "Editing a short function, with the model's remarks": Task(EDITS, "2x"),
    "Quoting, the quotation alone": Task(QUOTES, "2x", start='The text says: "', stop=["\n\n"]),
    "Quoting, with the model's remarks": Task(QUOTES, "2x"),
    "Free prose": Task(
        ["Tell a story about a lighthouse keeper.", "Why is the sea salty?", "Describe autumn in a mountain village."],
        "0.98x",
    ),
    "JSON by a schema": Task(
        ["Describe three famous scientists."],
        fields={"format": {"type": "array", "items": PERSON, "minItems": 3, "maxItems": 3}},
    ),
}


def stock(port: int, model: str, draft: str) -> None:
    """As "bench", and with the draft model as "drafted"."""

    def burro(*words: object) -> None:
        run([BURRO, *words], {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(STORE)})

    burro("pull", model)
    burro("cp", model, "bench")
    if draft:
        burro("pull", draft)
        (STORE / "draft.gguf").unlink(missing_ok=True)
        burro("export", draft, STORE / "draft.gguf")
        (STORE / "Modelfile").write_text("FROM bench\nDRAFT ./draft.gguf\n")
        burro("create", "drafted", "-f", STORE / "Modelfile")


def measure(port: int, task: Task, ways: list[tuple[str, int]], tokens: int, rounds: int) -> list[str]:
    """The ways take turns at each prompt. A seed makes them say the same on the CPU."""
    counted, seconds, right, drafted = ([0.0] * len(ways) for _ in range(4))
    for turn, prompt in enumerate(task.prompts * rounds):
        for way in range(len(ways))[:: -1 if turn % 2 else 1]:
            model, depth = ways[way]
            options = {"seed": turn, "draft_num_predict": depth, "stop": task.stop}
            messages = [said("user", prompt), *([said("assistant", task.start)] if task.start else [])]
            reply = chat(port, messages, tokens, options, model=model, **task.fields)
            counted[way] += reply.last["eval_count"] - 1
            seconds[way] += reply.seconds - reply.first_seconds
            right[way] += reply.last.get("draft_accepted_count", 0)
            drafted[way] += reply.last.get("draft_count", 0)
    rates = [count / time for count, time in zip(counted, seconds, strict=True)]
    gains = [
        f"{rates[way]:.1f}: {rates[way] / rates[0]:.2f}x, {right[way]:.0f} of {drafted[way]:.0f} right"
        for way in range(1, len(ways))
    ]
    return [f"{counted[0]:.0f}", f"{rates[0]:.1f}", *gains]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--draft", default=DRAFT, help="a draft model, or nothing")
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", action="append", choices=TASKS)
    args = parser.parse_args()
    os.environ["BURRO_REGISTRY"] = "http://registry.invalid"
    ways = [("bench", 0), ("bench", -1), *([("drafted", -1)] if args.draft else [])]
    lines = []
    STORE.mkdir(parents=True, exist_ok=True)
    with serving("burro", STORE, speculation="on") as server:
        stock(server.port, args.model, args.draft)
        for name in args.only or TASKS:
            lines.append([name, *measure(server.port, TASKS[name], ways, args.tokens, args.rounds), TASKS[name].bar])
            print(*lines[-1], sep=" | ", file=sys.stderr)
    print_table(["Text", "Tokens", *["Plain", "By default", "With a draft model"][: len(ways)], "Bar"], lines)


if __name__ == "__main__":
    main()
