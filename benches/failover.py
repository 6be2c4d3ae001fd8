"""Loads a gateway with two upstreams on loopback, while the first is killed and started again.

No call may be lost or doubled, no turn may fail unless its answer had begun to arrive, and the first upstream
must get the turns back.
"""

import argparse
import asyncio
import itertools
import random
import re
import sys
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, asynccontextmanager

from harness import FINISH, PATHS, Client, model_server, request, text, wait_until
from load import WORKERS, arguments, check
from support import Server, configured_gateway, free_port, is_healthy, written_call

CONFIG = """
version = 1
upstreams.first.url = "http://127.0.0.1:{}/v1"
upstreams.second.url = "http://127.0.0.1:{}/v1"
routes = [{{ match = "*", use = ["first", "second"] }}]
"""
# Between a kill and the restart, and between the return to the first upstream and the next kill.
TURNS_PER_PHASE = 500


async def play(body: bytes) -> AsyncGenerator[bytes, None]:
    """It pauses at each step, so that a kill finds turns at all of them. Half of the turns have no prose."""
    token = re.findall(r"turn\d+x", body.decode())[0]
    call, dice = written_call("Bash", {"command": token}), random.Random(token)
    for piece in [dice.choice([f"{token} says. ", ""]), call[:30], call[30:]]:
        await asyncio.sleep(dice.random() * 0.05)
        yield text(piece)
    await asyncio.sleep(dice.random() * 0.05)
    yield FINISH


async def serve(port: int) -> None:
    async with model_server(play, port):
        await asyncio.Event().wait()


@asynccontextmanager
async def model_process(port: int) -> AsyncIterator[None]:
    """It ends by SIGKILL."""
    process = await asyncio.create_subprocess_exec(sys.executable, __file__, "--model-on", str(port))
    try:
        await wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}"), "the model server")
        yield
    finally:
        process.kill()
        await process.wait()


class Load:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.numbers = itertools.count()
        self.outcomes = Counter[str]()
        self.is_over = False

    async def work(self) -> None:
        client = await Client.connect(self.server.port)
        while not self.is_over:
            self.outcomes[await self.turn(client, next(self.numbers))] += 1
        client.close()

    async def turn(self, client: Client, number: int) -> str:
        dice, token = random.Random(number), f"turn{number}x"
        api, stream = dice.choice(list(PATHS)), dice.random() < 0.7
        client.send(api, request(api, token, stream))
        head = await client.head()
        body = await client.body(head)
        assert head.startswith(b"HTTP/1.1 200"), f"{token} failed before it began: {body!r}"
        if not re.search(rb'"error": ?\{', body):
            check(api, token, body, has_call=True)
            assert api == "responses" or body.count(b" says. ") <= 1, f"{token} said it twice: {body!r}"
            return head.decode().partition("reason=")[2].split()[0]
        assert stream and token.encode() in body, f"{token} failed before it began: {body!r}"
        assert len(list(arguments(api, body))) <= 1, f"{token} got its call twice: {body!r}"
        return "broke off after it began"

    async def more(self, outcome: str) -> None:
        wanted = self.outcomes[outcome] + TURNS_PER_PHASE
        await wait_until(lambda: self.outcomes[outcome] >= wanted, f"more turns that end as {outcome}")


async def main(program: str, kills: int) -> None:
    first, second = free_port(), free_port()
    async with model_process(second), asyncio.TaskGroup() as workers:
        with ExitStack() as stack:
            load = Load(stack.enter_context(configured_gateway(CONFIG.format(first, second), program=program)))
            tasks = [workers.create_task(load.work()) for _ in range(WORKERS)]
            for _ in range(kills):
                async with model_process(first):
                    await load.more("first_choice")
                await load.more("resting")
            load.is_over = True
            await asyncio.gather(*tasks)
            assert load.outcomes["fallback"] and "panicked" not in load.server.log()
    print(f"{kills} kills, {load.outcomes.total():,} turns: {dict(load.outcomes)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="", help="the gateway, such as target/release/toolgate")
    parser.add_argument("--kills", type=int, default=5, help="of the first upstream (default: %(default)s)")
    parser.add_argument("--model-on", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    asyncio.run(serve(options.model_on) if options.model_on else main(options.program, options.kills))
