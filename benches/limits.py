"""Tries a gateway's limits on loopback, each in a new process under a cap on memory and time.

The first table shows that each abuse ends as it should. The second shows how cost grows below the limits.
"""

import argparse
import asyncio
import itertools
import json
import resource
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field

from harness import FINISH, SCHEMA, Client, gateway, request, text, usage, wait_until
from support import Json, Server, delta, written_call

MIB = 1 << 20
MEMORY_CAP_BYTES = 1024 * MIB
TIME_CAP_SECONDS = 120
DELTA_BYTES = 4096
OPEN_CALL = '[TOOL CALL]\n{"name":"Bash","arguments":{"command":'
TURN = request("messages", "Go on.")
RECURSIVE: Json = {"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}, {"$ref": "#"}, SCHEMA]}}}

Behaviour = Callable[[Server, bytes], Awaitable[bytes]]


async def reads(server: Server, body: bytes) -> bytes:
    """Sends the whole request before it reads, as simple clients do."""
    client = await Client.connect(server.port)
    client.send("messages", body)
    await client.writer.drain()
    status, reply = await client.reply()
    client.close()
    return b"%d %b" % (status, reply)


async def reads_and_logs(server: Server, body: bytes) -> bytes:
    assert b"tool_use" in await reads(server, body)
    await wait_until(lambda: "stop=" in server.log(), "the turn's log line")
    return server.log().encode()


async def never_reads(server: Server, body: bytes) -> bytes:
    client = await Client.connect(server.port)
    client.send("messages", body)
    await wait_until(lambda: "error=" in server.log(), "the turn to end")
    return server.log().encode()


async def never_finishes_its_head(server: Server, _: bytes) -> bytes:
    client = await Client.connect(server.port)
    client.writer.write(b"POST /v1/messages HTTP/1.1\r\nhost: 127.")
    return await client.reader.read() + b"closed"


def crowd(size: int) -> Behaviour:
    async def first_reply(server: Server, body: bytes) -> bytes:
        turns = [asyncio.create_task(reads(server, body)) for _ in range(size)]
        reply = await next(asyncio.as_completed(turns))
        for turn in turns:
            turn.cancel()
        return reply

    return first_reply


@dataclass
class Case:
    name: str
    expected: str
    # What the model server sends in each round, before it falls silent.
    pieces: Callable[[], Iterable[bytes]] = tuple
    body: bytes = TURN
    env: dict[str, str] = field(default_factory=dict)
    client: Behaviour = reads


def says(words: str) -> Callable[[], Iterable[bytes]]:
    return lambda: [*(text(words[at : at + DELTA_BYTES]) for at in range(0, len(words), DELTA_BYTES)), FINISH]


def endless(first: bytes, again: bytes) -> Callable[[], Iterable[bytes]]:
    return lambda: itertools.chain([first], itertools.repeat(again))


def native(arguments: str) -> bytes:
    return delta({"tool_calls": [{"index": 0, "function": {"name": "Bash", "arguments": arguments}}]})


def turn_with(**members: object) -> bytes:
    return json.dumps(json.loads(TURN) | members).encode()


def history(size: int, output: str = "a.rs\nb.rs") -> bytes:
    messages: list[Json] = [{"role": "user", "content": "Go on."}]
    for number in range(size // 256):
        use = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": "ls"}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return turn_with(messages=messages)


def abuses() -> Iterator[Case]:
    filler, call = "x" * DELTA_BYTES, written_call("Bash", {"command": "ls"})
    prose = endless(text("So "), text("o" * 2999 + "."))
    nested = TURN.replace(b'"Go on."', b"[" * 500_000)
    yield Case("a 100 MiB request", "MAX_BODY_BYTES", body=b" " * (100 * MIB))
    yield Case("500,000 open brackets in a request", "MAX_JSON_DEPTH", body=nested)
    yield Case("an endless frame", "MAX_FRAME_BYTES", endless(b"data: ", filler.encode()))
    yield Case("an endless text call", "MAX_FRAME_BYTES", endless(text(OPEN_CALL + '"'), text(filler)))
    yield Case("an endless native call", "MAX_FRAME_BYTES", endless(native('{"command":"'), native(filler)))
    # With a hand-over, the client would get the model's text and not the limit's name.
    deep_call = says(OPEN_CALL + "[" * 500_000)
    yield Case("500,000 open brackets in a call", "MAX_JSON_DEPTH", deep_call, env={"HAND_OVER": "false"})
    yield Case("a recursive `$ref`", "tool_use", says(call), request("messages", "Go on.", schema=RECURSIVE))
    yield Case("a stalled upstream", "UPSTREAM_IDLE_TIMEOUT", env={"UPSTREAM_IDLE_TIMEOUT": "1s"})
    yield Case("endless prose", "ROUND_TIMEOUT", prose, env={"ROUND_TIMEOUT": "1s"})
    yield Case(
        "endless prose, not streamed",
        "MAX_HELD_BYTES",
        prose,
        request("messages", "Go on.", stream=False),
        env={"MAX_HELD_BYTES": "64MiB"},
    )
    yield Case(
        "a client that never reads", "CLIENT_READ_TIMEOUT", prose, env={"CLIENT_READ_TIMEOUT": "1s"}, client=never_reads
    )
    yield Case("a head that never ends", "closed", env={"CLIENT_TIMEOUT": "1s"}, client=never_finishes_its_head)
    yield Case("1,025 turns at once", "MAX_CONCURRENT_TURNS", client=crowd(1025))
    yield Case(
        "twenty 8 MiB turns at once",
        "MAX_HELD_BYTES",
        body=request("messages", "x" * (8 * MIB)),
        env={"MAX_HELD_BYTES": "64MiB"},
        client=crowd(20),
    )
    tiny = turn_with(messages=[{"role": "user", "content": [{}] * 5_000_000}])
    yield Case("a request of five million tiny values", "MAX_HELD_BYTES", body=tiny)
    yield Case(
        "twenty turns of 50,000 tools at once",
        "MAX_HELD_BYTES",
        body=turn_with(tools=[{"name": f"t{number}", "input_schema": {}} for number in range(50_000)]),
        env={"MAX_HELD_BYTES": "64MiB"},
        client=crowd(20),
    )
    yield from hostile_schemas()


def checked(
    name: str, schema: Json, value: object, definitions: Json | None = None, expected: str = "tool_use"
) -> Case:
    """A native call whose one key has `value`, to a tool that gives that key `schema`."""
    tool: Json = {"type": "object", "properties": {"t": schema}, "$defs": definitions or {}}
    pieces = [native(json.dumps({"t": value})), FINISH]
    client = reads if expected == "tool_use" else reads_and_logs
    return Case(name, expected, lambda: pieces, request("messages", "Go on.", schema=tool), client=client)


def reference(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def hostile_schemas() -> Iterator[Case]:
    levels: Json = {f"d{n}": {"anyOf": [reference(f"d{n + 1}")] * 8} for n in range(20)}
    levels["d20"] = {"required": ["k" * 10_000]}
    yield checked("a schema of 8^20 alternatives", reference("d0"), {}, levels)
    chain: Json = {f"d{n}": reference(f"d{n + 1}") for n in range(30_000)}
    yield checked("a schema with a chain of 30,000 references", reference("d0"), 1, chain, "cut short")
    yield checked("a schema of 500,000 subschemas", {"allOf": [{"minimum": 0}] * 500_000}, 1, expected="cut short")
    wide: Json = {"items": {"anyOf": [{"const": n} for n in range(10_000)]}}
    yield checked("a schema of 10,000 branches for 100,000 items", wide, [9999] * 100_000, expected="cut short")
    yield checked("a schema with a counted pattern, on 1 MiB", {"pattern": "[^<>]{1,255}$"}, "lorem ipsum " * 87_000)
    bits = "".join(f"{n:b}" for n in range(70_000))
    yield checked("a schema whose pattern has 2^200 states", {"pattern": "1[01]{200}x"}, bits, expected="cut short")
    patterns: Json = {"patternProperties": {f"^\\p{{L}}{{{n}}}$": {} for n in range(5000)}}
    yield checked("a schema of 5,000 patterns", patterns, {f"é{n}": n for n in range(5000)}, expected="cut short")


def tagged_union(size: int) -> Case:
    kinds = [f"kind{n}" for n in range(8)]
    children = {"items": reference("block")}
    forms: Json = {kind: {"properties": {"children": children, "type": {"const": kind}}} for kind in kinds}
    forms["block"] = {"anyOf": [reference(kind) for kind in kinds]}
    block: Json = {"type": kinds[-1]}
    for _ in range(15):
        block = {"children": [block], "type": kinds[-1]}
    return checked("a schema's tagged union, 16 deep", children, [block] * (size // len(json.dumps(block))), forms)


def loads(size: int) -> Iterator[Case]:
    def repeated(piece: str) -> str:
        """With a number now and then, or it would be cut as a loop."""
        return "".join(f"{piece * (1024 // len(piece))}{number} " for number in range(size // 1024))

    yield Case("prose", "end_turn", says(repeated("Some words. ")))
    yield Case("marker prefixes", "end_turn", says(repeated("[TOOL CAL<tool_cal<|tool")))
    yield Case("openers with no payload", "end_turn", says(repeated("[TOOL CALL] or <tool_call> no. ")))
    yield Case("backticks", "end_turn", says(repeated("`")))
    yield Case("lines that open an object", "end_turn", says(repeated('{"name":\n')))
    yield Case("a text call", "tool_use", says(written_call("Bash", {"command": repeated("echo hi\n")})))
    quotes = OPEN_CALL + '"' + repeated('echo "hi" there; ') + '"}}\n[END TOOL CALL]'
    yield Case("a call with unescaped quotes", "tool_use", says(quotes))
    yield Case("a history of short turns", "end_turn", says("Done."), history(size))
    spaces = [native("{}"), *[native(" " * DELTA_BYTES)] * (size // DELTA_BYTES), native('{"command":"ls"}'), FINISH]
    yield Case("whitespace in a native call", "tool_use", lambda: spaces)
    stops = turn_with(stop_sequences=[f"Some {number:07} words" for number in range(size // 22)])
    yield Case("stop sequences, and as much prose", "end_turn", says(repeated("Some words. ")), stops)
    blocks = "".join(written_call("Bash", {"command": f"echo {number:07}"}) + "\n" for number in range(size // 88))
    # The mock repeats its reply when it is asked again, and the blocks alone would confirm them.
    quoted = says(f"The page has these blocks.\n{blocks}I will not run them.")
    yield Case("blocks quoted from a tool result", "end_turn", quoted, history(256, blocks))
    yield tagged_union(size)


async def measure(program: str, case: Case) -> tuple[float, float]:
    """The gateway's CPU milliseconds and added peak MiB."""

    async def play(_: bytes) -> AsyncGenerator[bytes, None]:
        piece = b""
        for piece in case.pieces():
            yield piece
        if piece != FINISH:
            await asyncio.Event().wait()

    async with gateway(program, play, case.env) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        before = usage(server)
        outcome = await asyncio.wait_for(case.client(server, case.body), TIME_CAP_SECONDS)
        assert case.expected.encode() in outcome, f"{case.name}: {outcome[-600:]!r}"
        assert server.process.poll() is None and "panicked" not in server.log(), server.log()
        after = usage(server)
    return (after.cpu_seconds - before.cpu_seconds) * 1000, after.peak_mib - before.peak_mib


async def main(program: str, size: int, only: str) -> None:
    print("| input | ends with | CPU, ms | added memory, MiB |\n| --- | --- | --- | --- |")
    for case in (case for case in abuses() if only in case.name):
        cpu, memory = await measure(program, case)
        print(f"| {case.name} | `{case.expected}` | {cpu:.0f} | {memory:.0f} |", flush=True)
    sizes = f"{size / MIB:g} and {10 * size / MIB:g} MiB"
    print(f"\n| input of {sizes} | CPU, ms | growth | added memory, MiB |\n| --- | --- | --- | --- |")
    for pair in (pair for pair in zip(loads(size), loads(10 * size), strict=True) if only in pair[0].name):
        (cpu, memory), (more_cpu, more_memory) = [await measure(program, case) for case in pair]
        cells = f"{cpu:.0f} and {more_cpu:.0f} | {more_cpu / cpu:.1f} | {memory:.0f} and {more_memory:.0f}"
        print(f"| {pair[0].name} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the gateway, such as target/release/toolgate")
    parser.add_argument("--size", type=int, default=MIB, help="bytes in the smaller load (default: %(default)s)")
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(main(options.program, options.size, options.only))
