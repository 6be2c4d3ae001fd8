"""Feeds the same deltas of one call to toolgate's Python module and to json-repair, in one run.

It needs `pip install ./core/python json_repair`. json-repair keeps no state, so a server that streams gives it the
whole text again after each delta. Given the text only once, at the end, it cannot stream, and finds no call in prose.
"""

import json
import time
from collections.abc import Callable

import json_repair
from toolgate_parser import Call, Parser

TOOLS = json.dumps([{"name": "Write", "parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}])
LINE = '    print("hello", name)\n'
DELTA_CHARACTERS = 4
SECONDS_PER_CELL = 1

# Takes the deltas of a call's JSON, and gives its arguments.
Reader = Callable[[list[str]], object]


def toolgate(deltas: list[str]) -> object:
    parser = Parser(TOOLS)
    events = parser.feed_text("<tool_call>")
    for delta in deltas:
        events += parser.feed_text(delta)
    events += parser.feed_text("</tool_call>") + parser.finish()
    return next(json.loads(event.arguments) for event in events if isinstance(event, Call))


def arguments(call: object) -> object:
    return call.get("arguments") if isinstance(call, dict) else None


def after_each_delta(deltas: list[str]) -> object:
    text, call = "", None
    for delta in deltas:
        text += delta
        call = json_repair.loads(text, stream_stable=True)
    return arguments(call)


def at_the_end(deltas: list[str]) -> object:
    return arguments(json_repair.loads("".join(deltas)))


def cell(reader: Reader, deltas: list[str], expected: object) -> str:
    """Microseconds of CPU for each delta, at best, and in brackets if the arguments came out wrong."""
    times: list[float] = []
    while sum(times) < SECONDS_PER_CELL:
        started = time.thread_time()
        is_right = reader(deltas) == expected
        times.append(time.thread_time() - started)
    figure = f"{min(times) / len(deltas) * 1e6:,.2f}"
    return figure if is_right else f"({figure})"


def main() -> None:
    print("| call | toolgate | json-repair after each delta | json-repair once |\n| --- | ---: | ---: | ---: |")
    for kib in (1, 8):
        expected = {"text": LINE * (kib * 1024 // len(LINE))}
        valid = json.dumps({"name": "Write", "arguments": expected})
        for kind, text in {"valid": valid, "raw line breaks": valid.replace("\\n", "\n")}.items():
            deltas = [text[at : at + DELTA_CHARACTERS] for at in range(0, len(text), DELTA_CHARACTERS)]
            cells = [cell(reader, deltas, expected) for reader in (toolgate, after_each_delta, at_the_end)]
            print(f"| {kib} KiB, {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
