"""Stands between an arm and the model server: it counts what the arm asks, and answers from a cache where it can."""

import hashlib
import json
import os
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from support import Json

PATIENCE_SECONDS = 1800
CHAT = "/v1/chat/completions"
# Only chat completions are counted and cached. Without these routes of Ollama's own API, toolgate stays on /v1.
HIDDEN = ("/api/ps", "/api/chat")


def send(url: str, body: bytes | None, key: str = "") -> tuple[int, str]:
    headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
    try:
        with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=PATIENCE_SECONDS) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode(errors="replace")


@dataclass(frozen=True)
class Round:
    request: Json
    status: int
    # The stream, or the error.
    reply: str

    def completion(self) -> Json:
        """The stream as one reply."""
        text, finish = "", None
        usage: Json = {}
        calls: dict[int, Json] = {}
        events = [line.removeprefix("data:").strip() for line in self.reply.split("\n") if line.startswith("data:")]
        for chunk in (json.loads(event) for event in events if event != "[DONE]"):
            usage = chunk.get("usage") or usage
            for choice in chunk.get("choices") or []:
                finish = choice.get("finish_reason") or finish
                text += choice["delta"].get("content") or ""
                for piece in choice["delta"].get("tool_calls") or []:
                    blank = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                    function = calls.setdefault(piece.get("index", 0), blank)["function"]
                    for part in function:
                        function[part] += piece.get("function", {}).get(part) or ""
        message = {"role": "assistant", "content": text} | ({"tool_calls": list(calls.values())} if calls else {})
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {"object": "chat.completion", "model": self.request["model"], "choices": [choice], "usage": usage}


@dataclass(frozen=True)
class Model:
    """The server under test, behind a cache that all arms share: equal requests get equal replies."""

    url: str
    cache: Path
    key: str = field(default_factory=lambda: os.environ.get("UPSTREAM_API_KEY", ""), repr=False)

    def chat(self, asked: Json) -> Round:
        request = asked | {"stream": True, "stream_options": {"include_usage": True}}
        path = self.cache / f"{self.digest(request)}.json"
        if path.exists():
            return Round(request, **json.loads(path.read_text()))
        status, reply = send(f"{self.url}/chat/completions", json.dumps(request).encode(), self.key)
        # Any other status is the server's state, not its answer to this request.
        if status in (200, 400):
            draft = path.with_suffix(f".{threading.get_ident()}")
            draft.write_text(json.dumps({"status": status, "reply": reply}))
            draft.replace(path)
        return Round(request, status, reply)

    def digest(self, request: Json) -> str:
        def without_ids(message: Json) -> object:
            calls = [call["function"] for call in message.get("tool_calls") or []]
            return [calls, sorted(it for it in message.items() if it[0] not in ("tool_calls", "tool_call_id"))]

        # Call ids are random. The order of a schema's keys shows in the prompt, so it counts.
        fields = request | {"messages": [without_ids(message) for message in request["messages"]]}
        # forge adds this hint, which changes no reply.
        fields.pop("cache_prompt", None)
        return hashlib.sha256(json.dumps([self.url, sorted(fields.items())]).encode()).hexdigest()


class Relay(ThreadingHTTPServer):
    def __init__(self, model: Model) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rounds: list[Round] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        self._pass_on(None)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path != CHAT:
            return self._pass_on(body)
        asked = json.loads(body)
        answered = self.server.model.chat(asked)
        self.server.rounds.append(answered)
        if answered.status != 200:
            self._send(answered.status, answered.reply)
        elif asked.get("stream"):
            self._send(200, answered.reply, "text/event-stream")
        else:
            self._send(200, json.dumps(answered.completion()))

    def _pass_on(self, body: bytes | None) -> None:
        """What an arm asks in order to know its server, such as the list of models, /props or /api/show."""
        if self.path in HIDDEN:
            return self._send(404, json.dumps({"error": "the relay does not pass this route on"}))
        model = self.server.model
        if self.path.startswith("/v1/"):
            url = model.url + self.path.removeprefix("/v1")
        else:
            url = model.url.removesuffix("/v1") + self.path
        self._send(*send(url, body, model.key))

    def _send(self, status: int, text: str, kind: str = "application/json") -> None:
        body = text.encode()
        # A gateway hangs up when it cuts a round.
        with suppress(OSError):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
