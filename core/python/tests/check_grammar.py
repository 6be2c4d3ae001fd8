"""Checks each JSON family's structural tag with XGrammar's own matcher.

A seeded walk takes tokens that the matcher allows, as a model under the grammar would. Every reply that
comes of it must parse back to the calls that stand in it, with no repair, rejection or fault.
"""

import importlib
import json
import random
import re
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy
from toolgate_parser import Call, End, Parser, Rejected

# The matcher is C++. Only XGrammar's helpers for models need these two, which take minutes to install.
importlib.import_module("tvm_ffi")
sys.modules["torch"] = sys.modules["transformers"] = MagicMock()
xgrammar: Any = importlib.import_module("xgrammar")

TABLE = json.loads((Path(__file__).parents[3] / "core/parser/src/family/table.json").read_text())
FAMILIES = [row["name"] for row in TABLE["families"] if "writes" in row]
WALKS = 12
TEXT, COUNT = {"type": "string", "minLength": 1}, {"type": "integer"}
TOOLS: dict[str, Any] = {
    "Bash": {"properties": {"command": TEXT, "timeout": COUNT}, "required": ["command"]},
    "Bash_output": {"type": "object", "required": ["id"], "additionalProperties": False},
    "mcp.list-all": {"type": "object", "properties": {}},
    "Find": {"properties": {"name": TEXT, "size": COUNT}, "oneOf": [{"required": ["name"]}, {"required": ["size"]}]},
    "Edit": {
        "allOf": [
            {"properties": {"mode": {"enum": ["add", "drop"]}}, "required": ["mode"]},
            {"properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}, "maxItems": 2}}},
        ],
        "$defs": {"line": {"type": "object", "properties": {"text": TEXT}, "required": ["text"]}},
    },
}
# Beside single bytes, tokens that would end a call early if a reader took them for markup inside a string.
MARKUP = [
    "</tool_call>",
    "<tool_call>",
    "[TOOL_CALLS]",
    "<|tool_call_end|>",
    "</think>",
    '\\"',
    "\\n",
    "}}",
    "```",
    "é",
]
VOCABULARY = [bytes([byte]) for byte in range(256)] + [token.encode() for token in MARKUP] + [b"<eos>"]
STOP = len(VOCABULARY) - 1
# Of these, one is taken half the time that it is allowed, so that strings and lists end.
CLOSERS = [*b'"}]', STOP]
COMPILER = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(VOCABULARY, stop_token_ids=[STOP]), max_threads=1)


def matcher(parser: Parser) -> Any:
    return xgrammar.GrammarMatcher(COMPILER.compile_structural_tag(parser.grammar().structural_tag))


def accepts(text: str, **options: Any) -> bool:
    fresh = matcher(Parser(TOOLS, **options))
    return bool(fresh.accept_string(text) and fresh.accept_token(STOP))


def walk(parser: Parser, start: str, chance: random.Random) -> str:
    """A reply that the grammar accepts, and that begins with `start`."""
    state, mask = matcher(parser), numpy.zeros((1, STOP // 32 + 1), dtype=numpy.int32)
    assert state.accept_string(start), start
    reply = start.encode()
    while True:
        state.fill_next_token_bitmask(mask)
        allowed = numpy.unpackbits(mask.view(numpy.uint8), bitorder="little")[: STOP + 1].nonzero()[0].tolist()
        # Bytes beyond ASCII only where the markup has them, and a thought only where `start` has one.
        plain = [token for token in allowed if not 128 <= token < 256] or allowed
        closers = [token for token in plain if token in CLOSERS]
        markup = [token for token in plain if 256 <= token < STOP]
        token = chance.choice(chance.choice([plain, plain, closers or plain, markup or plain]))
        assert state.accept_token(token)
        if token == STOP:
            return reply.decode()
        reply += VOCABULARY[token]


def check(family: str, start: str, chance: random.Random, **options: Any) -> int:
    parser = Parser(TOOLS, family=family, cut_repeats=False, max_calls=4, **options)
    reply = walk(parser, start, chance)
    events = parser.feed_text(reply) + parser.finish("end_turn")
    calls = [event for event in events if isinstance(event, Call)]
    story = f"{family}: {reply!r} gave {events}"
    assert calls and isinstance(events[-1], End) and events[-1].stop == "tool_use", story
    assert not any(isinstance(event, Rejected) for event in events), story
    rest = reply.removeprefix(start)
    for call in calls:
        before, found, rest = rest.partition(call.arguments)
        assert found and not call.repairs and call.name in start + before, story
    assert not any(re.search(f"{re.escape(name)}\\b", rest) for name in TOOLS), story
    return len(calls)


def main() -> None:
    calls = 0
    for family in FAMILIES:
        chance = random.Random(family)
        triggers = Parser(TOOLS, family=family).grammar().triggers
        before = ["", "Let me look.\n", "<think>Hm.</think>\n\n", *([] if family == "phi" else ["Sure.", "Sure: "])]
        for _ in range(WALKS):
            if triggers:
                calls += check(family, triggers[0], chance, tool_choice="required")
                calls += check(family, chance.choice(before) + triggers[0], chance)
            else:
                calls += check(family, "Bash" if family == "bare_name" else "{", chance, tool_choice="required")

    call = '<tool_call>\n{"name": "Bash", "arguments": {"command": "echo \\"a\\"\\n"}}\n</tool_call>'
    other = '<tool_call>{"name":"mcp.list-all","arguments":{}}</tool_call>'
    cases: list[tuple[str, dict[str, Any], bool]] = [
        ("No call is needed.", {}, True),
        (f"{call}\n{other}", {}, True),
        (f"<think>Use <tool_call> tags.</think>\n\n{call}", {"tool_choice": "required"}, True),
        (f"Use <tool_call> tags.</think>{call}", {"starts_in_reasoning": True}, True),
        ("Still thinking.", {"starts_in_reasoning": True}, False),
        ("No call is needed.", {"tool_choice": "required"}, False),
        (other, {"tool_choice": {"name": "Bash"}}, False),
        (call, {"tool_choice": "none"}, False),
        (f"{call}\n{other}", {"max_calls": 1}, False),
        (f"{call}\nDone.", {}, False),
        (call.replace("Bash", "Shell"), {}, False),
        (call.replace("command", "cmd"), {}, False),
        (call.replace('\\"', '"'), {}, False),
        (other.replace("mcp.list-all", "Find"), {}, False),
        (other.replace("mcp.list-all", "Bash_output"), {}, False),
    ]
    for text, options, expected in cases:
        assert accepts(text, family="hermes", **options) == expected, (text, options)
    phi = 'functools[{"name": "mcp.list-all", "arguments": {}}]'
    for text, expected in [(phi, True), ("import functools", True), (f"So {phi}", False), ("functools[]", False)]:
        assert accepts(text, family="phi") == expected, text
    print(f"{calls} calls in {len(FAMILIES)} families were read back")


if __name__ == "__main__":
    main()
