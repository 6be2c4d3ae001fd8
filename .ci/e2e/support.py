"""What the end-to-end checks share: a scripted model server and a gateway, both on loopback.

with Upstream(lambda request: answer("openai", "Hello.")) as upstream:
    with gateway(upstream.url("openai")) as running:
        status, body = fetch(f"{running.url}/v1/chat/completions", {"model": MODEL, "messages": [...]})
"""

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
Call = tuple[str, Json]

MODEL = "open-model"
CONTEXT_WINDOW = 131072
PATIENCE_SECONDS = 120
DELTA_CHARACTERS = 7


def binary() -> str:
    """The gateway under test: $TOOLGATE, else the debug build."""
    default = Path(__file__).parents[2] / "target/debug/toolgate"
    return str(Path(os.environ.get("TOOLGATE", default)).resolve())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)


def fetch(url: str, body: Json | None = None, headers: Mapping[str, str] | None = None) -> tuple[int, bytes]:
    """GETs, or POSTs `body`, past any proxy. Gives the status and the body, whatever the status."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json", **(headers or {})})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=PATIENCE_SECONDS) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def is_healthy(url: str, path: str = "/health") -> bool:
    with suppress(OSError):
        return fetch(url + path)[0] == 200
    return False


@dataclass
class Server:
    """A running process that serves HTTP."""

    url: str
    port: int
    process: "subprocess.Popen[bytes]"
    log_path: Path

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")


@contextmanager
def server(
    command: Sequence[str], port: int, env: Mapping[str, str] | None = None, health: str = "/health"
) -> Iterator[Server]:
    """Runs `command` with a scratch home and no inherited settings, from when its `health` path answers."""
    with tempfile.TemporaryDirectory() as home:
        log_path = Path(home, "log")
        full_env = {"PATH": os.environ["PATH"], "HOME": home, **(env or {})}
        with log_path.open("wb") as log:
            process = subprocess.Popen(command, env=full_env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        running = Server(f"http://127.0.0.1:{port}", port, process, log_path)
        try:
            wait_until(lambda: process.poll() is not None or is_healthy(running.url, health), command[0])
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{running.log()}")
            yield running
        finally:
            process.kill()
            process.wait()


@contextmanager
def gateway(upstream: str, *flags: str, env: Mapping[str, str] | None = None, program: str = "") -> Iterator[Server]:
    """Runs `toolgate serve` on a free port."""
    port = free_port()
    command = [program or binary(), "serve", "--upstream", upstream, "--listen", f"127.0.0.1:{port}", *flags]
    with server(command, port, env) as running:
        yield running


@contextmanager
def configured_gateway(config: str, env: Mapping[str, str] | None = None, program: str = "") -> Iterator[Server]:
    """Runs `toolgate serve` on a config file with this text."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "toolgate.toml")).write_text(config)
        with gateway("", "--config", str(path), env=env, program=program) as running:
            yield running


@dataclass
class Refusal:
    """An answer that is not a stream."""

    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


# Takes a round's request. A generator may block between pieces, and breaks the connection by raising OSError.
Script = Callable[[Json], Iterable[bytes] | Refusal]


class Upstream(ThreadingHTTPServer):
    """A model server for every dialect, which answers each round from `script`."""

    request_queue_size = 128

    def __init__(self, script: Script, models: Sequence[str] = (MODEL,), port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.connections: list[socket.socket] = []
        self.script = script
        self.models = list(models)
        # If it is set, it answers in place of the model list.
        self.list_refusal: Refusal | None = None
        self.requests: list[Json] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """As a process that ends, it also drops the connections that are kept alive."""
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def url(self, dialect: str = "openai") -> str:
        return f"http://127.0.0.1:{self.server_port}{'/v1' if dialect == 'openai' else ''}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Upstream

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        self.server.connections.append(self.connection)
        # The gateway hangs up whenever it cuts a round.
        with suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        models = [{"id": name, "object": "model", "max_model_len": CONTEXT_WINDOW} for name in self.server.models]
        self._send(self.server.list_refusal or Refusal(200, {"object": "list", "data": models}))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith("/chats/new"):
            return self._send(Refusal(200, {"success": True, "data": {"id": str(uuid.uuid4())}}))
        self.server.requests.append(request)
        reply = self.server.script(request)
        return self._send(reply) if isinstance(reply, Refusal) else self._stream(reply)

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, reply: Refusal) -> None:
        body = json.dumps(reply.body).encode()
        self._head(reply.status, {"content-type": "application/json", "content-length": str(len(body))} | reply.headers)
        self.wfile.write(body)

    def _stream(self, pieces: Iterable[bytes]) -> None:
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


def frame(payload: Json) -> bytes:
    """One SSE event, named if the payload has a type."""
    name = f"event: {payload['type']}\n" if "type" in payload else ""
    return f"{name}data: {json.dumps(payload)}\n\n".encode()


def delta(members: Json, finish: str | None = None) -> bytes:
    """One OpenAI or Qwen chunk."""
    return frame({"choices": [{"index": 0, "delta": members, "finish_reason": finish}]})


def split(text: str) -> list[str]:
    return [text[at : at + DELTA_CHARACTERS] for at in range(0, len(text), DELTA_CHARACTERS)]


def written_call(name: str, arguments: Json) -> str:
    """A call in the bracket form."""
    return f"[TOOL CALL]\n{json.dumps({'name': name, 'arguments': arguments})}\n[END TOOL CALL]\n"


def answer(
    dialect: str, text: str = "", *, reasoning: str = "", calls: Sequence[Call] = (), input_tokens: int = 100
) -> Iterator[bytes]:
    """A whole round as the dialect streams it: reasoning, text, then native calls."""
    write = {"openai": _openai, "qwen": _qwen, "anthropic": _anthropic}[dialect]
    return write(text, reasoning, calls, input_tokens)


def _openai(text: str, reasoning: str, calls: Sequence[Call], input_tokens: int) -> Iterator[bytes]:
    yield from (delta({"reasoning_content": piece}) for piece in split(reasoning))
    yield from (delta({"content": piece}) for piece in split(text))
    for index, (name, arguments) in enumerate(calls):
        yield delta({"tool_calls": [{"index": index, "id": f"call_{index}", "function": {"name": name}}]})
        for piece in split(json.dumps(arguments)):
            yield delta({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield delta({}, "tool_calls" if calls else "stop")
    counts = {"prompt_tokens": input_tokens, "completion_tokens": 20, "total_tokens": input_tokens + 20}
    yield frame({"choices": [], "usage": counts})
    yield b"data: [DONE]\n\n"


def _qwen(text: str, reasoning: str, calls: Sequence[Call], input_tokens: int) -> Iterator[bytes]:
    """Native calls come as growing snapshots. The platform then denies them, and the model apologises."""
    yield frame({"response.created": {"response_id": "r", "response_index": "0"}})
    yield from (delta({"content": piece, "phase": "think"}) for piece in split(reasoning))
    yield from (delta({"content": piece, "phase": "answer"}) for piece in split(text))
    for name, arguments in calls:
        pieces = split(json.dumps(arguments))
        for count in range(len(pieces) + 2):
            snapshot = {"name": name, "arguments": "".join(pieces[:count])}
            yield delta({"content": "", "phase": "answer", "function_call": snapshot})
    for name, _ in calls:
        yield delta({"role": "function", "name": name, "content": f"Tool {name} does not exists.", "phase": "answer"})
    if calls:
        yield delta({"content": "Sorry, that tool is not available.", "phase": "answer"})
    last = {"delta": {"content": "", "phase": "answer", "status": "finished"}}
    yield frame({"choices": [last], "usage": {"input_tokens": input_tokens, "output_tokens": 20}})


def _anthropic(text: str, reasoning: str, calls: Sequence[Call], input_tokens: int) -> Iterator[bytes]:
    blocks: list[tuple[Json, list[Json]]] = []
    if reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in split(reasoning)]
        signature = {"type": "signature_delta", "signature": f"signed:{reasoning}"}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]))
    if text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in split(text)]))
    for name, arguments in calls:
        start = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": {}}
        blocks.append((start, [{"type": "input_json_delta", "partial_json": p} for p in split(json.dumps(arguments))]))
    usage = {"input_tokens": input_tokens, "output_tokens": 1}
    yield frame({"type": "message_start", "message": {"id": "msg_1", "content": [], "usage": usage}})
    for index, (block, pieces) in enumerate(blocks):
        yield frame({"type": "content_block_start", "index": index, "content_block": block})
        yield from (frame({"type": "content_block_delta", "index": index, "delta": piece}) for piece in pieces)
        yield frame({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield frame({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}})
    yield frame({"type": "message_stop"})
