"""`burro run` at a terminal."""

import os
import stat
from pathlib import Path

import pexpect
import pytest
from scripted_server import HANG, ScriptedServer
from server_support import PATIENCE, children, eventually

pytest_plugins = ["server_fixtures"]

PROMPT = ">>> "


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def start(sanitized, server):
    """Starts chats. Each must end cleanly at Ctrl+D, unless it has ended by itself."""
    terminals = []

    def start_chat(*arguments, **variables):
        variables = {"OLLAMA_HOST": f"127.0.0.1:{server.server_port}", "TERM": "xterm", "LC_ALL": "C"} | variables
        command = ["run", *(arguments or ["m"])]
        terminal = pexpect.spawn(
            str(sanitized / "burro"), command, env=os.environ | variables, encoding="utf-8", timeout=PATIENCE
        )
        terminal.delaybeforesend = None
        terminals.append(terminal)
        terminal.expect(PROMPT)
        return terminal

    yield start_chat
    for terminal in terminals:
        if not terminal.eof():
            terminal.sendeof()
        output = terminal.read()
        assert terminal.wait() == 0, output


def say(terminal, keys, prompt=PROMPT):
    """Types, presses Enter, and gives what is shown between the entry and the next prompt."""
    terminal.send(keys + "\r")
    terminal.expect_exact("\x1b[?2004l")
    terminal.expect_exact(prompt)
    return terminal.before


def test_a_chat_remembers_and_forgets(start, server):
    chat = start()
    assert "reply 1" in say(chat, "héllo 世界")
    say(chat, "")
    say(chat, "twx\x7fo")
    assert server.said == ["héllo 世界", "reply 1", "two"]
    say(chat, '/set system """be', "... ")
    say(chat, 'brief"""')
    say(chat, "/CLEAR")
    say(chat, "/etc/hosts is what?")
    assert server.said == ["be\nbrief", "/etc/hosts is what?"] and server.chats[-1]["messages"][0]["role"] == "system"
    chat.send("/bye\r")
    chat.expect(pexpect.EOF)


def test_settings(start, server):
    chat = start()
    assert "/set parameter" in say(chat, "/?")
    for wrong in ("/nothing", "/set", "/set parameter seed", "/set parameter seed x", "/set parameter heat 1"):
        assert "Error: " in say(chat, wrong)
    for right in ("/set parameter seed 5", '/set parameter stop "a b "', "/set verbose"):
        assert "Set " in say(chat, right)
    server.replies = [[{"done": True, "total_duration": 1, "eval_count": 11, "eval_duration": 2e9}]] * 2
    assert "eval rate:            5.00 tokens/s" in say(chat, "a")
    assert server.chats[-1]["options"] == {"seed": 5, "stop": ["a b "]}
    say(chat, "/set quiet")
    assert "eval rate" not in say(chat, "a")


def test_blocks_and_pastes_are_one_message(start, server):
    chat = start()
    for line in ('"""', "  one", "", "/bye"):
        say(chat, line, "... ")
    say(chat, '"""')
    assert server.said[-1] == "  one\n\n/bye"
    lines = "/a/b\r\tindented\r\n\r\n/bye\r" + "long é\r" * 1000 + "end"
    say(chat, f"see: \x1b[200~{lines}\x1b[201~!")
    assert server.said[-1] == "see: " + lines.replace("\r\n", "\n").replace("\r", "\n") + "!"
    say(chat, "not\r\tmarked\r\ras a paste")
    assert server.said[-1] == "not\n\tmarked\n\nas a paste" and len(server.chats) == 3


def test_ctrl_c_and_errors_keep_the_chat(start, server):
    chat = start()
    server.replies = [["begun", HANG], [{"error": "broken"}]]
    chat.send("one\r")
    chat.expect("begun")
    chat.sendintr()
    chat.expect(PROMPT)
    eventually(lambda: server.hang_ups == 1)
    assert "Error: broken" in say(chat, "two")
    chat.send("unsent")
    chat.expect("unsent")
    chat.sendintr()
    chat.expect("/bye to exit.*" + PROMPT)
    say(chat, "three")
    assert server.said == ["one", "begun", "three"]


def test_model_text_cannot_command_the_terminal(start, server):
    pieces = ["a\x1b[3", "1mb\x1b]0;title\x07c\x1b]52;c;aGk=\x1b\\d\x9b\x08\r\x1b(0e\x1b]open", "\n\tf"]
    server.replies = [[*pieces, {"done": True}]]
    assert say(start(), "q").startswith("abcde\r\n\tf\r\n")


def test_history(start, server):
    path = Path(os.environ["BURRO_HOME"]) / "history"
    say(start(OLLAMA_NOHISTORY="1"), "secret")
    assert not path.exists()
    one, other = start(), start()
    say(one, "first é")
    say(other, "second")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    say(start(), "\x1b[A\x1b[A")
    assert server.said == ["first é"]


def test_ctrl_c_stops_a_model_without_unloading_it(start, endless_model):
    chat = start(str(endless_model))
    workers = children(chat.pid)
    chat.send("go\r")
    chat.expect(r"\?2004l[\s\S]{20}")
    chat.sendintr()
    chat.expect(PROMPT)
    say(chat, "/set parameter num_predict 4")
    say(chat, "/set verbose")
    assert "eval count:           4 token(s)" in say(chat, "again")
    assert len(workers) == 1 and children(chat.pid) == workers
