"""Measures how long a small stream's deltas wait in a gateway while it takes in large requests."""

import argparse
import asyncio
import re
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from harness import FINISH, gateway, request, text
from limits import MIB, history, reads

SIZE = 25 * MIB
REPEATS = 5
DELTA_SECONDS = 0.005


def longest_delay(port: int) -> float:
    """In milliseconds. It runs in a process of its own, which the large bodies cannot hold up."""
    with closing(HTTPConnection("127.0.0.1", port)) as client:
        client.request("POST", "/v1/messages", request("messages", "Tick."), {"content-type": "application/json"})
        lines = client.getresponse()
        return max(time.monotonic() - float(sent) for line in lines for sent in re.findall(rb"@([\d.]+);", line)) * 1000


async def measure(program: str, large: list[bytes]) -> float:
    has_begun, is_over = asyncio.Event(), asyncio.Event()

    async def play(body: bytes) -> AsyncGenerator[bytes, None]:
        while len(body) < MIB and not is_over.is_set():
            has_begun.set()
            yield text(f"@{time.monotonic()};")
            await asyncio.sleep(DELTA_SECONDS)
        yield text("Done.") + FINISH

    with ProcessPoolExecutor(1) as other_process:
        # It starts now, so that it inherits no socket.
        other_process.submit(int).result()
        async with gateway(program, play) as server:
            delay = asyncio.wrap_future(other_process.submit(longest_delay, server.port))
            await has_begun.wait()
            for _ in range(REPEATS):
                await asyncio.sleep(0.2)
                replies = await asyncio.gather(*(reads(server, body) for body in large))
                assert all(b"end_turn" in reply for reply in replies)
            is_over.set()
            return await delay


async def main(programs: list[str]) -> None:
    print(f"| longest delay, ms | {' | '.join(programs)} |\n|{' --- |' * (len(programs) + 1)}")
    for name, large in {
        "no other request": [],
        "25 MiB of prose": [request("messages", 'Say "día".\n' * (SIZE // 19))],
        "25 MiB of short turns": [history(SIZE)],
        "two of those at once": [history(SIZE)] * 2,
    }.items():
        print(f"| {name} | {' | '.join([f'{await measure(program, large):.0f}' for program in programs])} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", help="builds of the gateway, such as target/release/toolgate")
    asyncio.run(main(parser.parse_args().programs))
