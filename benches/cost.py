"""Compares what toolgate and a peer spend on one agent turn, alternating them in one run.

A turn is a 250 KiB history in, and four-byte deltas and a call out. A paced turn has 500 deltas at 100 a second, as
a model sends them. A burst has 2,000 at once, and a short turn has one.
"""

import argparse
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from harness import request, text, usage
from support import Server, Upstream, answer, free_port, gateway, server

ROUNDS = 7
PACED_DELTAS = 500
SECONDS_PER_DELTA = 0.01
BURST_DELTAS = 2000
FAST_TURNS_PER_ROUND = 15
DELTA = "The quick look at this file shows one more thing, number {}, to fix. "
FIGURES = [
    "CPU per paced turn, ms",
    "Delay added to a paced delta, ms",
    "CPU per burst, ms",
    "A short turn, ms",
    "Memory, MiB",
]


@dataclass
class Timing:
    turn_ms: float
    # From the model server's write of a delta to the client's read of it.
    median_delay_ms: float


def history() -> bytes:
    body = json.loads(request("messages", "Review every file."))
    for number in range(50):
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {"command": f"cat {number}.rs"}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": '    say("día {}", 1);\n' * 170}
        body["messages"] += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return json.dumps(body).encode()


def turn(upstream: Upstream, port: int, deltas: int, pause: float = 0) -> Timing:
    """Plays and checks one turn. `port` is a gateway's, or the model server's own."""
    prose = "".join(DELTA.format(number) for number in range(deltas))[: 4 * deltas]
    sent: list[float] = []

    def play(_: object) -> Iterator[bytes]:
        for at in range(0, len(prose), 4):
            frame = text(prose[at : at + 4])
            if pause:
                time.sleep(pause)
                sent.append(time.perf_counter())
            yield frame
        yield from answer("openai", calls=[("Bash", {"command": "ls"})])

    upstream.script, body = play, history()
    reply, delays = b"", []
    with closing(HTTPConnection("127.0.0.1", port)) as client:
        started = time.perf_counter()
        client.request("POST", "/v1/messages", body, {"content-type": "application/json"})
        response = client.getresponse()
        while piece := response.read1() if pause else response.read():
            if sent and len(sent) < deltas:
                delays.append(time.perf_counter() - sent[-1])
            reply += piece
        elapsed = time.perf_counter() - started
    upstream.requests.clear()
    assert len(reply) > len(prose) and b'"Bash"' in reply, reply[-500:]
    return Timing(elapsed * 1000, statistics.median(delays or [0]) * 1000)


def measure(upstream: Upstream, running: Server, direct_delay_ms: float) -> list[float]:
    """One value for each of FIGURES."""
    start = usage(running)
    paced = turn(upstream, running.port, PACED_DELTAS, SECONDS_PER_DELTA)
    after_paced = usage(running)
    for _ in range(FAST_TURNS_PER_ROUND):
        turn(upstream, running.port, BURST_DELTAS)
    after_bursts = usage(running)
    return [
        (after_paced.cpu_seconds - start.cpu_seconds) * 1000,
        paced.median_delay_ms - direct_delay_ms,
        (after_bursts.cpu_seconds - after_paced.cpu_seconds) * 1000 / FAST_TURNS_PER_ROUND,
        statistics.median(turn(upstream, running.port, 1).turn_ms for _ in range(FAST_TURNS_PER_ROUND)),
        after_bursts.resident_mib,
    ]


def start(program: str, upstream: Upstream) -> AbstractContextManager[Server]:
    if Path(program).name.startswith("toolgate"):
        return gateway(upstream.url(), program=program)
    port = free_port()
    return server([program, "--bind", "127.0.0.1", "--port", str(port)], port, {"UPSTREAM_BASE_URL": upstream.url()})


def main(program: str, peers: list[str], rounds: int) -> None:
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(lambda _: []))
        gateways = [stack.enter_context(start(each, upstream)) for each in [program, *peers]]
        direct = turn(upstream, upstream.server_port, PACED_DELTAS, SECONDS_PER_DELTA).median_delay_ms
        results = [[measure(upstream, running, direct) for running in gateways] for _ in range(rounds)]
    names = "".join(f" {Path(peer).name} | ratio |" for peer in peers)
    print(f"| median of {rounds} rounds | toolgate |{names}\n| --- | --- |{' --- | --- |' * len(peers)}")
    for at, figure in enumerate(FIGURES):
        ours, *theirs = (statistics.median(each[side][at] for each in results) for side in range(len(gateways)))
        print(f"| {figure} | {ours:.2f} |" + "".join(f" {other:.2f} | {ours / other:.2f} |" for other in theirs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the gateway, such as target/release/toolgate")
    parser.add_argument("peers", nargs="+", help="the anthropic-proxy binary, or other builds of toolgate")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    main(options.program, options.peers, options.rounds)
