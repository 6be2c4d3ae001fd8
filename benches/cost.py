"""Compares what toolgate and a peer spend on one agent turn, alternating them in one run.

A turn is a 250 KiB history in, and 2,000 four-byte deltas and a call out. A short turn has one delta.
"""

import argparse
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from harness import request, text, usage
from support import Server, Upstream, answer, free_port, gateway, server

ROUNDS = 7
TURNS_PER_ROUND = 15
DELTAS = 2000


def history() -> bytes:
    body = json.loads(request("messages", "Review every file."))
    for number in range(50):
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {"command": f"cat {number}.rs"}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": '    say("día {}", 1);\n' * 170}
        body["messages"] += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return json.dumps(body).encode()


def turn(upstream: Upstream, running: Server, deltas: int) -> float:
    """Plays and checks one turn, and gives its milliseconds."""

    def play(_: object) -> Iterator[bytes]:
        yield from (text("zzzz") for _ in range(deltas))
        yield from answer("openai", calls=[("Bash", {"command": "ls"})])

    upstream.script, body = play, history()
    with closing(HTTPConnection("127.0.0.1", running.port)) as client:
        started = time.perf_counter()
        client.request("POST", "/v1/messages", body, {"content-type": "application/json"})
        reply = client.getresponse().read()
        elapsed = time.perf_counter() - started
    upstream.requests.clear()
    assert reply.count(b"zzz") >= deltas and b'"Bash"' in reply, reply[-500:]
    return elapsed * 1000


def measure(upstream: Upstream, running: Server) -> tuple[float, float, float]:
    before = usage(running)
    for _ in range(TURNS_PER_ROUND):
        turn(upstream, running, DELTAS)
    after = usage(running)
    short = statistics.median(turn(upstream, running, 1) for _ in range(TURNS_PER_ROUND))
    return (after.cpu_seconds - before.cpu_seconds) * 1000 / TURNS_PER_ROUND, after.resident_mib, short


def start_peer(peer: str, upstream: Upstream) -> AbstractContextManager[Server]:
    if Path(peer).name.startswith("toolgate"):
        return gateway(upstream.url(), program=peer)
    port = free_port()
    return server([peer, "--bind", "127.0.0.1", "--port", str(port)], port, {"UPSTREAM_BASE_URL": upstream.url()})


def main(program: str, peer: str) -> None:
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(lambda _: []))
        ours = stack.enter_context(gateway(upstream.url(), program=program))
        theirs = stack.enter_context(start_peer(peer, upstream))
        rounds = [(measure(upstream, ours), measure(upstream, theirs)) for _ in range(ROUNDS)]
    print(f"| median of {ROUNDS} rounds | toolgate | {Path(peer).name} | ratio |\n| --- | --- | --- | --- |")
    for at, name in enumerate(["CPU per turn, ms", "memory, MiB", "a short turn, ms"]):
        mine, other = (statistics.median(pair[side][at] for pair in rounds) for side in (0, 1))
        print(f"| {name} | {mine:.1f} | {other:.1f} | {mine / other:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the gateway, such as target/release/toolgate")
    parser.add_argument("peer", help="the anthropic-proxy binary, or another build of toolgate")
    options = parser.parse_args()
    main(options.program, options.peer)
