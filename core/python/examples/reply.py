"""The parser inside a model server's generation loop: tokens in, the choices of OpenAI's chunks out.

It needs only `toolgate_parser`. `server.py` gives it the tokens of a real model.
"""

import uuid
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from toolgate_parser import Call, CallArguments, CallStarted, End, Parser, Reasoning, Rejected, Text

Json = dict[str, Any]
# A model's decoded tokens, and then why it stopped.
Tokens = Generator[str, None, Literal["end_turn", "max_tokens"]]


class WithdrawnCall(Exception):
    """The client has the start of a call that must not run. OpenAI's protocol can only say so with an error."""


def events(tokens: Tokens, parser: Parser) -> Iterator[object]:
    """The parser's events. No token is generated after a cut, because End follows it at once."""
    while True:
        try:
            ready = parser.feed_text(next(tokens))
        except StopIteration as stop:
            ready = parser.finish(stop.value)
        yield from ready
        if ready and isinstance(ready[-1], End):
            return


@dataclass
class Calls:
    """Writes the `tool_calls` of a reply.

    Only the first call is streamed. A later one may be a repeat or be invalid, and once the client had its
    start, the error would cost it the valid calls too.
    """

    count: int = 0
    streamed: CallStarted | None = None
    is_confirmed: bool = False
    # The last character is sent only with the Call, so that no client sees whole JSON before then.
    withheld: str = ""
    rejected: list[Rejected] = field(default_factory=list)

    def begin(self, name: str, arguments: str) -> Json:
        self.count += 1
        function = {"name": name, "arguments": arguments}
        return {"index": self.count - 1, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}

    def take(self, event: object) -> Json | None:
        match event:
            case CallStarted(name=name) if self.count == 0:
                self.streamed = event
                return self.begin(name, "")
            case CallArguments(number=number, piece=piece) if self.streamed and number == self.streamed.number:
                text = self.withheld + piece
                self.withheld = text[-1:]
                return {"index": 0, "function": {"arguments": text[:-1]}}
            case Call(provisional=number) if self.streamed and number == self.streamed.number:
                self.is_confirmed = True
                return {"index": 0, "function": {"arguments": self.withheld}}
            case Call(name=name, arguments=arguments) if self.is_confirmed or not self.streamed:
                return self.begin(name, arguments)
            case Rejected():
                self.rejected.append(event)
        return None


def choices(tokens: Tokens, parser: Parser) -> Iterator[Json]:
    """Each chunk's choice. With `provisional=True` in the parser, a call's arguments are streamed."""
    calls = Calls()
    yield choice({"role": "assistant"})
    for event in events(tokens, parser):
        match event:
            case Text(text=text):
                yield choice({"content": text})
            case Reasoning(text=text):
                yield choice({"reasoning_content": text})
            case End(stop="max_tokens"):
                yield choice({}, "length")
            case End() if calls.streamed and not calls.is_confirmed:
                cause = calls.rejected[0].detail if calls.rejected else "it was changed or was no call"
                raise WithdrawnCall(f"the call to {calls.streamed.name} must not run: {cause}")
            case End(retry="tool_error"):
                yield choice({"content": "".join(call.raw for call in calls.rejected)}, "stop")
            case End():
                yield choice({}, "tool_calls" if calls.count else "stop")
            case _ if call := calls.take(event):
                yield choice({"tool_calls": [call]})


def choice(delta: Json, finish_reason: str | None = None) -> Json:
    return {"index": 0, "delta": delta, "finish_reason": finish_reason}


def whole(chunks: Iterator[Json]) -> Json:
    """The choice of a reply that is not streamed. Its parser must not have `provisional=True`."""
    message: Json = {"role": "assistant", "content": None}
    for chunk in chunks:
        delta, finish_reason = chunk["delta"], chunk["finish_reason"]
        for key in delta.keys() & {"content", "reasoning_content"}:
            message[key] = (message.get(key) or "") + delta[key]
        for call in delta.get("tool_calls", []):
            message.setdefault("tool_calls", []).append({key: call[key] for key in ("id", "type", "function")})
    return {"index": 0, "message": message, "finish_reason": finish_reason}
