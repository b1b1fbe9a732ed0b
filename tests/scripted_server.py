"""A server that records what `burro run` sends and answers from a script, to test the command apart from a model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # in a reply: say no more until the client hangs up


class ScriptedServer(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.version = {"version": "0.24.0", "burro": "0"}
        self.chats = []
        self.replies = []  # each is a list of texts and whole objects; then the answers are "reply 1", "reply 2"...
        self.hang_ups = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def said(self):
        """The contents of the last request's messages."""
        return [message["content"] for message in self.chats[-1]["messages"]]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, items):
        self.send_response(200)
        self.end_headers()
        for item in items:
            if item is HANG:
                self.rfile.read()
                self.server.hang_ups += 1
                return
            line = {"message": {"content": item}, "done": False} if isinstance(item, str) else item
            self.wfile.write(json.dumps(line).encode() + b"\n")

    def do_GET(self):
        self.answer([self.server.version])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not body["messages"]:
            return self.answer([{"done": True, "done_reason": "load"}])
        self.server.chats.append(body)
        usual = [f"reply {len(self.server.chats)}", {"done": True}]
        self.answer(self.server.replies.pop(0) if self.server.replies else usual)
