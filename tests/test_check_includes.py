"""The check on the order of folders passes what it should and fails what it should."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "scripts" / "check_includes.py"


@pytest.mark.parametrize(
    ("name", "line", "complaint"),
    [
        ("text/a.c", '#include "base/str.h"', None),
        ("engine/a.c", '#include "engine/engine.h"', None),
        ("base/a.c", "#include <sys/mman.h>", None),
        ("text/a.c", '#include "engine/engine.h"', "a.c:2: text may not include engine/engine.h"),
        ("text/jinja/a.h", " # include <engine/engine.h>", "text may not include"),
        ("text/a.c", '#include "../engine/engine.h"', "text may not include"),
        ("misc/a.c", "", "misc has no place"),
    ],
)
def test_order(tmp_path, name, line, complaint):
    for path, text in {"base/str.h": "", "engine/engine.h": "", name: f"/* A file. */\n{line}\n"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    result = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr if complaint else result.stderr == ""
