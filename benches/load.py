"""Loads a gateway on loopback, and checks every reply.

No turn may get another's bytes, no call may be lost or doubled, sockets and memory must return to their
level, and SIGTERM must let the turns in flight finish.
"""

import argparse
import asyncio
import json
import random
import re
import resource
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator

from harness import FINISH, PATHS, Client, Usage, gateway, request, text, usage, wait_until
from support import Json, Server, delta, written_call

WORKERS = 64
TURNS_AT_SIGTERM = 100
LARGE_TURNS = 20
LARGE_TURN_MIB = 8
# What may stay on the heap: the ledger's 1,000 runs, the records of delivered calls, and tables sized for the peak.
KEPT_MIB = 22
# Each kind of turn, and whether its one call must arrive.
KINDS = {
    "text-call": True,
    "native-call": True,
    "runaway": True,
    "drop-then-retry": True,
    "drop-in-call": False,
    "garbage": False,
    "hang-up": False,
}


class Model:
    """Plays the kind of turn that the prompt names, and marks all it says with the turn's token."""

    def __init__(self) -> None:
        self.dropped: set[str] = set()
        self.release = asyncio.Event()

    async def play(self, body: bytes) -> AsyncGenerator[bytes, None]:
        kind, token = re.findall(r"<([a-z-]+) (turn\d+x)>", body.decode())[0]
        call = written_call("Bash", {"command": token})
        if kind == "drop-then-retry" and token not in self.dropped:
            self.dropped.add(token)
            raise ConnectionError
        self.dropped.discard(token)
        yield text(f"{token} ")
        match kind:
            case "native-call":
                function = {"name": "Bash", "arguments": json.dumps({"command": token})}
                yield delta({"tool_calls": [{"index": 0, "id": "call_0", "function": function}]})
            case "runaway" | "hang-up":
                for _ in range(531):
                    yield text(call if kind == "runaway" else "more ")
                    await asyncio.sleep(0.002)
            case "drop-in-call":
                yield text(call[: call.index("x")])
                raise ConnectionError
            case "garbage":
                yield b"data: {" + random.Random(token).randbytes(200) + b"\n\n"
                return
            case "held":
                await self.release.wait()
                yield text(call)
            case _:
                yield text(call[:30])
                yield text(call[30:])
        yield FINISH


def arguments(api: str, body: bytes) -> Iterator[Json]:
    """The arguments of each call in a reply, streamed or whole. The gateway sends each in one piece."""
    payloads = [body] if body.startswith(b"{") else re.findall(rb"(?m)^data: (\{.*)", body)
    for payload in map(json.loads, payloads):
        if api == "messages":
            yield from (block["input"] for block in payload.get("content", []) if "input" in block)
            texts = [payload.get("delta", {}).get("partial_json")]
        elif api == "chat":
            messages = [choice.get("message") or choice["delta"] for choice in payload.get("choices", [])]
            texts = [call["function"].get("arguments") for m in messages for call in m.get("tool_calls") or []]
        else:
            done = payload.get("type") == "response.output_item.done"
            texts = [item.get("arguments") for item in ([payload["item"]] if done else payload.get("output", []))]
        yield from map(json.loads, filter(None, texts))


def check(api: str, token: str, body: bytes, has_call: bool) -> None:
    strangers = set(re.findall(rb"turn\d+x", body)) - {token.encode()}
    assert not strangers, f"{token} got the bytes of {strangers}"
    assert list(arguments(api, body)) == [{"command": token}] * has_call, f"{token} on {api}: {body!r}"
    assert has_call or b'"error"' in body, f"{token} broke off on {api} with no error: {body!r}"


async def hold(server: Server, count: int, padding: int = 0) -> list[Client]:
    """Opens `count` streams, each of which has begun and waits for the model's release."""

    async def begin(number: int) -> Client:
        client = await Client.connect(server.port)
        client.send("messages", request("messages", f"<held turn{number}x>" + "." * padding))
        assert (await client.head()).startswith(b"HTTP/1.1 200")
        while b"turn%dx" % number not in await client.chunk():
            pass
        return client

    return await asyncio.gather(*map(begin, range(count)))


async def release(model: Model, clients: list[Client]) -> None:
    model.release.set()
    for number, client in enumerate(clients):
        check("messages", f"turn{number}x", await client.rest(), has_call=True)
        client.close()
    model.release.clear()


async def work(server: Server, numbers: Iterator[int], played: Counter[str]) -> None:
    client = await Client.connect(server.port)
    for number in numbers:
        dice, token = random.Random(number), f"turn{number}x"
        kind, api = dice.choice(list(KINDS)), dice.choice(list(PATHS))
        client.send(api, request(api, f"<{kind} {token}>", stream=kind == "hang-up" or dice.random() < 0.7))
        if kind == "hang-up":
            await client.head()
            client.close()
            client = await Client.connect(server.port)
        else:
            check(api, token, (await client.reply())[1], KINDS[kind])
        played[kind] += 1
    client.close()


async def settle(server: Server, level: Usage, label: str) -> None:
    most_mib = level.heap_mib + KEPT_MIB
    await wait_until(lambda: usage(server).sockets <= level.sockets, "the sockets to return to their level")
    await wait_until(lambda: usage(server).heap_mib <= most_mib, "the memory to return to its level")
    # The figure to show is the one at which it stops falling.
    await asyncio.sleep(1)
    show(server, label)


def show(server: Server, label: str) -> None:
    now = usage(server)
    cells = f"{now.sockets} | {now.resident_mib:.1f} | {now.heap_mib:.1f} | {now.cpu_seconds:.1f}"
    print(f"| {label} | {cells} |", flush=True)


async def main(program: str, streams: int, turns: int) -> None:
    model = Model()
    async with gateway(program, model.play) as server:
        print("| moment | sockets | resident, MiB | of which heap | CPU so far, s |\n| --- | --- | --- | --- | --- |")
        level = usage(server)
        show(server, "at the start")
        bursts = [(streams, 0, "streams"), (LARGE_TURNS, LARGE_TURN_MIB << 20, f"turns of {LARGE_TURN_MIB} MiB")]
        for count, padding, what in bursts:
            clients = await hold(server, count, padding)
            show(server, f"with {count:,} {what} open")
            await release(model, clients)
            await settle(server, level, "after they finished")
        played, started = Counter[str](), time.monotonic()
        for first, last in [(0, turns // 2), (turns // 2, turns)]:
            numbers = iter(range(first, last))
            await asyncio.gather(*(work(server, numbers, played) for _ in range(WORKERS)))
            await settle(server, level, f"after {last:,} mixed turns")
        print(f"\n{dict(played)} in {time.monotonic() - started:.0f} s")
        clients = await hold(server, TURNS_AT_SIGTERM)
        server.process.terminate()
        await wait_until(lambda: "stopping" in server.log()[-1000:], "the shutdown to begin")
        await release(model, clients)
        await wait_until(lambda: server.process.poll() is not None, "the gateway to exit")
        assert server.process.returncode == 0
        assert "panicked" not in server.log()
        print(f"SIGTERM: all {TURNS_AT_SIGTERM} turns in flight finished, and the exit status was 0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the gateway, such as target/release/toolgate")
    parser.add_argument("--streams", type=int, default=1000, help="streams open at once (default: %(default)s)")
    parser.add_argument("--turns", type=int, default=100_000, help="mixed turns (default: %(default)s)")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(main(options.program, options.streams, options.turns))
