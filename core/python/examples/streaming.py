"""The parser inside a model server's streaming loop: tokens in, OpenAI's deltas out."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from toolgate_parser import Call, End, Parser, Text


def deltas(tokens: Iterable[str], tools: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    parser, calls = Parser(tools), 0
    for token in chain(tokens, [None]):
        for event in parser.finish() if token is None else parser.feed_text(token):
            match event:
                case Text(text=text):
                    yield {"content": text}
                case Call(name=name, arguments=arguments):
                    yield {"tool_calls": [{"index": calls, "function": {"name": name, "arguments": arguments}}]}
                    calls += 1
                case End():
                    return  # It comes early if the model repeats itself, which stops the generation.


if __name__ == "__main__":
    call = '<tool_call>{"name": "grep", "arguments": {"pattern": "say "hi" now"}}</tool_call>'
    output = "Searching.\n" + call * 500
    grep = {"name": "grep", "parameters": {"type": "object", "properties": {"pattern": {"type": "string"}}}}
    for delta in deltas((output[at : at + 4] for at in range(0, len(output), 4)), [grep]):
        print(delta)
