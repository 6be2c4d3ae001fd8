"""Writes each fuzz target's first inputs, made from fixtures/, to fuzz/corpus/TARGET/.

The layout of each target's input is described in fuzz/src/targets/.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Seeds = Iterator[tuple[str, bytes]]

FUZZ = Path(__file__).resolve().parent
FIXTURES = FUZZ.parent / "fixtures"
DIALECTS = ("openai", "qwen", "anthropic")
STEP, PART = b"\xff", "\x01"
# Default options, and cuts of up to eight bytes.
OPTIONS = bytes([0, 0, 7])
# Positions in the gateway target's table of routes, and its length.
RUNS, PROGRESS, OVERVIEW, SETTINGS, SET_MAP, ROUTES = 7, 8, 9, 10, 11, 15
# Longer inputs slow the fuzzer down more than they teach it.
MAX_BYTES = 8192


def sse(*payloads: Json) -> bytes:
    return "".join(f"data: {compact(payload)}\n\n" for payload in payloads).encode(errors="replace")


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def chat_stream(dialect: str, steps: list[Json]) -> bytes:
    body = b""
    for step in steps if "finish" in steps[-1] else [*steps, {"finish": "stop"}]:
        ((kind, value),) = step.items()
        if kind in ("text", "think") and dialect == "qwen":
            kind, value = "delta", {"content": value, "phase": "answer" if kind == "text" else "think"}
        elif kind in ("text", "think"):
            kind, value = "delta", {"content" if kind == "text" else "reasoning_content": value}
        if kind == "delta":
            body += sse({"choices": [{"index": 0, "delta": value}]})
        elif kind == "data":
            body += sse(value)
        elif kind == "raw":
            body += value.encode()
        elif kind == "finish" and dialect == "qwen":
            body += sse({"choices": [{"delta": {"phase": "answer", "status": "finished"}}]})
        elif kind == "finish":
            body += sse({"choices": [{"delta": {}, "finish_reason": value}]}) + b"data: [DONE]\n\n"
    return body


def messages_stream(reasoning: str, answer: str, calls: list[Json], stop: str) -> bytes:
    thinking = [{"type": "thinking_delta", "thinking": reasoning}, {"type": "signature_delta", "signature": "s"}]
    blocks: list[tuple[Json, list[Json]]] = [({"type": "thinking", "thinking": ""}, thinking)] if reasoning else []
    blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": answer}]))
    if stop == "pause_turn":
        blocks.append(({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}, []))
    for number, call in enumerate(calls):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call["name"], "input": {}}
        blocks.append((block, [{"type": "input_json_delta", "partial_json": compact(call["arguments"])}]))
    events: list[Json] = [{"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 9}}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}})
    events.append({"type": "message_stop"})
    return b"".join(f"event: {event['type']}\n".encode() + sse(event) for event in events)


def said(steps: list[Json], channel: str) -> str:
    return "".join(step.get(channel, "") for step in steps)


def from_stream(dialect: str, body: bytes) -> Seeds:
    yield "sse", bytes([7]) + body
    yield dialect, OPTIONS + body
    yield "ffi", STEP.join([bytes([7]), compact({"dialect": dialect}).encode(), b"b" + body, b"p", b"e"])
    # Each frame becomes a template with holes for its texts and counts, and is sent twice.
    values = re.compile(r'(?<="content":")(?:[^"\\]|\\.)*|(?<=(?:ments|_json)":")(?:[^"\\]|\\.)*|(?<=":)\d+')
    lines = []
    for frame in re.findall(r"^data: (\{.*)$", body.decode(errors="replace"), re.MULTILINE):
        filled = PART.join(re.sub(r"^\{", r"\\u007b", value) for value in values.findall(frame))
        lines += [values.sub(PART, frame), filled, filled]
    yield "fast_path", bytes([DIALECTS.index(dialect)]) + "\n".join(lines).encode()


def from_case(number: int, case: Json) -> Seeds:
    rounds = [steps for steps in case["rounds"] if steps]
    calls = case["expect"].get("calls", [])
    for dialect in DIALECTS:
        if dialect == "anthropic":
            stop = "pause_turn" if number % 4 == 0 else "tool_use" if calls else "end_turn"
            bodies = [messages_stream(said(steps, "think"), said(steps, "text"), calls, stop) for steps in rounds]
        elif case["upstream"] in (dialect, "any"):
            bodies = [chat_stream(dialect, steps) for steps in rounds]
        else:
            continue
        for body in bodies:
            yield from from_stream(dialect, body)
        route = bytes([number % 3 | DIALECTS.index(dialect) << 2, number // 3 % 2])
        script = [step for body in bodies for step in (b"a", b"b" + body, b"t", b"e")]
        yield "exchange", route + STEP.join(script)
        if number % 4 == 1:
            settings = (DIALECTS.index(dialect) | number % 3 << 2, 0)
            turn = ask(number // 4 % 3, number // 12 % 2, number // 4 % 2)
            yield from served(settings, [turn, *script, ask(RUNS), ask(PROGRESS, 1), ask(OVERVIEW)])
    for steps in rounds:
        reasoning, answer = (said(steps, channel).encode(errors="replace") for channel in ("think", "text"))
        yield "text", OPTIONS + (reasoning + PART.encode() if reasoning else b"") + answer
        yield "ffi", STEP.join([bytes([0]), b"", b"r" + reasoning, b"t" + answer, b"eend_turn"])
        yield "slips", bytes([number % 256, number // 7 % 256]) + answer
        for payload in re.findall(rb"\{.*\}", answer):
            yield "repair", payload
    for call in calls[:1] if number % 5 == 0 else []:
        yield from from_history(call["name"], call["arguments"])


def from_history(name: str, arguments: Json) -> Seeds:
    """One call and its result, as each client API writes them."""
    user, schema = {"role": "user", "content": "Go."}, {"type": "object", "properties": {"a": {"type": "string"}}}
    use = {"type": "tool_use", "id": "c1", "name": name, "input": arguments}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "[TOOL CALL]"}]}
    function = {"name": name, "arguments": compact(arguments)}
    messages = [user, {"role": "assistant", "content": [thinking, use]}, {"role": "user", "content": [result]}]
    chat = [
        user,
        {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "c1", "content": "ok"},
    ]
    items = [
        user,
        {"type": "function_call", "call_id": "c1", **function},
        {"type": "function_call_output", "call_id": "c1", "output": "ok"},
    ]
    ollama = [
        user,
        {"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]},
        {"role": "tool", "tool_name": name, "content": "ok"},
    ]
    requests: list[Json] = [
        {"system": "Be brief.", "messages": messages, "tools": [{"name": name, "input_schema": schema}]},
        {"messages": chat, "tools": [{"type": "function", "function": {"name": name, "parameters": schema}}]},
        {"input": items, "tools": [{"type": "function", "name": name, "parameters": schema}]},
        {"messages": ollama, "tools": [{"type": "function", "function": {"name": name, "parameters": schema}}]},
    ]
    for api, request in enumerate(requests):
        body = compact({"model": "m", "max_tokens": 9, **request}).encode(errors="replace")
        for dialect in range(len(DIALECTS)):
            yield "request", bytes([api | dialect << 2]) + body


def ask(route: int, key: int = 0, flags: int = 0, text: bytes = b"") -> bytes:
    """A request to the gateway: key 0 is the admin's, 1 a user's."""
    return b"r" + bytes([route, key, flags]) + text


def served(settings: tuple[int, int], script: list[bytes]) -> Seeds:
    """The script, on a gateway that has been given its model list."""
    yield "gateway", bytes(settings) + STEP.join([b"a", *script])


def from_routes() -> Seeds:
    """Each route with each key, then what stores, limits and a shutdown do to requests under way."""
    for route in range(ROUTES):
        yield from served((0, 0), [step for key in range(4) for step in (ask(route, key), b"a")])
        yield from served((16, 0), [ask(route, 3), b"a", ask(route, 3, 8), ask(route, 3, 16)])
    saved = b'{"entries": [{"alias": "opus", "target": "large"}], "fallback": "small"}'
    keys = json.loads((FIXTURES / "released/redis.json").read_bytes())
    name = next(name for name in keys if name.startswith("toolgate:v1:run:"))
    words = [[word for pair in keys[key]["hash"].items() for word in pair] for key in (name, "toolgate:v1:settings")]
    run, shared, entries = (PART.join(row).encode() for row in (*words, keys[name.replace("run", "entries")]["list"]))
    index = name.removeprefix("toolgate:v1:run:").encode()
    file = (FIXTURES / "released/settings.json").read_bytes()
    hello = b"b" + chat_stream("openai", [{"text": "Hello."}])
    scripts = {
        (4, 0): [ask(SET_MAP, text=saved), b"a", ask(SETTINGS), ask(SET_MAP, text=b'{"reset": true}')],
        (4, 128): [b"n\x00", b"j" + file, ask(SET_MAP, text=saved), b"a", b"j" + file, ask(SET_MAP), b"a", b"x"],
        (8, 0): [ask(SET_MAP), b"a", b"n\x01", b"t", b"t", ask(0), b"a", b"t", hello, b"e"],
        (8, 128): [b"n\x00", b"j" + shared, ask(RUNS), b"j" + index, b"j" + run],
        (9, 128): [b"n\x00", b"x", ask(PROGRESS), b"j" + run + b"\n" + entries, b"n\x01", b"t", b"j" + shared],
        (0, 1): [ask(0), b"a", ask(1), ask(2), b"n\x02", b"g", ask(2), b"a", b"q", b"t", b"t"],
        (0, 6): [ask(0, 0, 32), b"u\x20", b"t", ask(1, 0, 96), b"u\x20", b"v", ask(2, 0, 96), b"u", b"u"],
        (0, 0): [b"s", ask(0), b"a", hello, b"t", b"w", b"q", b"t"],
    }
    for settings, script in scripts.items():
        yield from served(settings, script)


def from_fixtures() -> Seeds:
    lines = [line for path in sorted(FIXTURES.glob("cases/*.jsonl")) for line in path.read_bytes().splitlines()]
    for number, line in enumerate(filter(None, lines)):
        yield from from_case(number, json.loads(line))
    yield from from_routes()
    # Ollama's dialect follows the others.
    template = '{"created_at":"HOLE","message":{"role":"assistant","content":"HOLE"},"done":false}'.replace(
        "HOLE", PART
    )
    yield "fast_path", bytes([len(DIALECTS)]) + "\n".join([template, *(f"{n}{PART}Hi" for n in range(4))]).encode()
    for path in FIXTURES.glob("captures/*.sse"):
        yield from from_stream("openai", path.read_bytes())
    for path in FIXTURES.glob("captures/*.req.json"):
        yield "request", bytes([1]) + path.read_bytes()
    for path in FIXTURES.glob("captures/*.body"):
        yield "exchange", bytes([0, 0]) + STEP.join([b"h\x01", b"b" + path.read_bytes(), b"e"])
    yield "exchange", bytes([0, 0]) + STEP.join([b"s", b"f", b"t", b"a", b"t", b"w", b"t", b"g"])
    # A schema of its own lets the fuzzer reach the gate's reading of schemas.
    tree = {"anyOf": [{"type": ["integer", "null"]}, {"type": "array", "items": {"$ref": "#/$defs/tree"}}]}
    tools = {"T": {"properties": {"a": {"allOf": [{"$ref": "#/$defs/tree"}]}}, "$defs": {"tree": tree}}}
    call = b't<tool_call>{"name":"T","arguments":{"a":["1",["2.0"]]}}</tool_call>'
    yield "ffi", STEP.join([bytes([0]) + compact(tools).encode(), b'{"max_calls":2}', call, b"e"])


def main() -> None:
    for target, seed in from_fixtures():
        folder = FUZZ / "corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed[:MAX_BYTES])


if __name__ == "__main__":
    main()
