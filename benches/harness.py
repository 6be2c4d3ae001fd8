"""What the scripts here share: a model server and a client that scale, and a process's usage.

Everything stays on loopback. The figures come from /proc, so the scripts need Linux.
"""

import asyncio
import json
import re
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import ExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

sys.path.append(str(Path(__file__).parents[1] / ".ci/e2e"))

import support
from support import Json

# Takes a round's request. Raising ConnectionError breaks the connection.
Script = Callable[[bytes], AsyncGenerator[bytes, None]]

PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
FINISH = support.delta({}, "stop") + b"data: [DONE]\n\n"
MODELS = json.dumps({"data": [{"id": support.MODEL}]}).encode()


def text(words: str) -> bytes:
    return support.delta({"content": words})


def request(api: str, prompt: str, stream: bool = True, schema: Json = SCHEMA) -> bytes:
    """A turn that declares one tool, Bash."""
    messages = [{"role": "user", "content": prompt}]
    function = {"name": "Bash", "parameters": schema}
    bodies: dict[str, Json] = {
        "messages": {"messages": messages, "max_tokens": 999, "tools": [{"name": "Bash", "input_schema": schema}]},
        "chat": {"messages": messages, "tools": [{"type": "function", "function": function}]},
        # Stored items would fill a cache of their own, which would hide a leak.
        "responses": {"input": messages, "store": False, "tools": [{"type": "function", **function}]},
    }
    return json.dumps({"model": support.MODEL, "stream": stream, **bodies[api]}).encode()


def content_length(head: bytes) -> int | None:
    found = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
    return int(found[1]) if found else None


@asynccontextmanager
async def model_server(script: Script, port: int = 0) -> AsyncIterator[str]:
    """Streams every round from `script`, as fast as the gateway reads. Gives the base URL."""

    # The event loop holds tasks weakly, and a round that stalls has no other owner.
    connections: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(connections.remove)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(MODELS), MODELS))
                else:
                    await stream(await reader.readexactly(content_length(head) or 0), writer)

    async def stream(body: bytes, writer: asyncio.StreamWriter) -> None:
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        async with aclosing(script(body)) as pieces:
            async for piece in pieces:
                writer.write(b"%x\r\n%b\r\n" % (len(piece), piece))
                await writer.drain()
                await asyncio.sleep(0)
        writer.write(b"0\r\n\r\n")

    async with await asyncio.start_server(accept, "127.0.0.1", port, backlog=4096) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


@asynccontextmanager
async def gateway(program: str, script: Script, env: Mapping[str, str] | None = None) -> AsyncIterator[support.Server]:
    """A gateway in front of a model server that plays `script`."""
    async with model_server(script) as url:
        with ExitStack() as stack:
            # The start blocks, and the model server must answer meanwhile.
            yield await asyncio.to_thread(stack.enter_context, support.gateway(url, env=env, program=program))


@dataclass
class Client:
    """One connection to the gateway."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @classmethod
    async def connect(cls, port: int) -> Self:
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    def send(self, api: str, body: bytes) -> None:
        head = f"POST {PATHS[api]} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n"
        self.writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)

    async def head(self) -> bytes:
        return await self.reader.readuntil(b"\r\n\r\n")

    async def chunk(self) -> bytes:
        size = int(await self.reader.readline(), 16)
        return (await self.reader.readexactly(size + 2))[:-2]

    async def rest(self) -> bytes:
        chunks = []
        while chunk := await self.chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    async def body(self, head: bytes) -> bytes:
        length = content_length(head)
        return await (self.rest() if length is None else self.reader.readexactly(length))

    async def reply(self) -> tuple[int, bytes]:
        head = await self.head()
        return int(head.split()[1]), await self.body(head)

    def close(self) -> None:
        self.writer.transport.abort()


@dataclass
class Usage:
    cpu_seconds: float
    resident_mib: float
    # The part of it that is not the program's own file.
    heap_mib: float
    peak_mib: float
    sockets: int


def usage(server: support.Server) -> Usage:
    process = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident, heap, peak = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "RssAnon", "VmHWM"))
    # The kernel's clock for another process's CPU time, which is finer than /proc's ticks.
    cpu_seconds = time.clock_gettime((~server.process.pid << 3) | 2)
    return Usage(cpu_seconds, resident, heap, peak, sum(file.is_socket() for file in (process / "fd").iterdir()))


async def wait_until(condition: Callable[[], object], what: str) -> None:
    await asyncio.to_thread(support.wait_until, condition, what)
