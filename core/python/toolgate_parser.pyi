"""Turns a model's output into prose, reasoning and tool calls that are whole, declared and delivered once."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, final

__all__ = [
    "Call",
    "CallArguments",
    "CallStarted",
    "Cut",
    "End",
    "Grammar",
    "Other",
    "Parser",
    "Reasoning",
    "Rejected",
    "Span",
    "StreamError",
    "Text",
]

@final
class Span:
    """Where the model wrote something, with `spans=True`. The offsets count UTF-8 bytes, not characters."""

    @property
    def input(self) -> Literal["text", "reasoning"]:
        """Whether they count in all the answer's text so far, or in the reasoning that came apart from it."""

    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...

@final
class Grammar:
    """What an inference engine needs to make a model write only valid calls."""

    @property
    def triggers(self) -> list[str]:
        """The strings with which the calls begin."""

    @property
    def structural_tag(self) -> str:
        """The whole reply as an XGrammar structural tag, in JSON."""

@final
class Text:
    """A piece of the answer's prose, with no call's markup in it."""

    @property
    def text(self) -> str: ...
    @property
    def span(self) -> Span | None: ...

@final
class Reasoning:
    """A piece of reasoning."""

    @property
    def text(self) -> str: ...
    @property
    def span(self) -> Span | None: ...

@final
class CallStarted:
    """With `provisional=True`: a call has begun. Show it, but run only the Call that has its number."""

    @property
    def number(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def span(self) -> Span | None: ...

@final
class CallArguments:
    """The next piece of a started call's arguments. The pieces with a Call's number join to its arguments."""

    @property
    def number(self) -> int: ...
    @property
    def piece(self) -> str: ...
    @property
    def span(self) -> Span | None: ...

@final
class Call:
    """A whole call to a declared tool. It is the only event to act on."""

    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> str:
        """A JSON object."""

    @property
    def channel(self) -> Literal["native", "text", "reasoning"]: ...
    @property
    def repairs(self) -> list[str]:
        """What was put right, such as "inner_quotes"."""

    @property
    def provisional(self) -> int | None:
        """The number of the CallStarted that this settles, if there was one."""

    @property
    def span(self) -> Span | None: ...

@final
class Rejected:
    """A call that must not run."""

    @property
    def name(self) -> str:
        """As the model wrote it."""

    @property
    def verdict(self) -> str:
        """A stable name, such as "unknown_tool" or "duplicate"."""

    @property
    def detail(self) -> str: ...
    @property
    def raw(self) -> str:
        """What the model wrote: a text call's block, or a native call's arguments."""

    @property
    def provisional(self) -> int | None:
        """The number of the CallStarted that this settles, if there was one."""

    @property
    def span(self) -> Span | None: ...

@final
class Cut:
    """The round ends early: stop generating, or close the connection. End follows in the same list."""

    @property
    def reason(self) -> str: ...

@final
class End:
    """The last event."""

    @property
    def stop(self) -> str:
        """Such as "end_turn", "tool_use" or "max_tokens"."""

    @property
    def retry(self) -> str | None:
        """Why the round is worth asking again, such as "tool_error"."""

    @property
    def hint(self) -> str | None:
        """What to tell the model then."""

    @property
    def input_tokens(self) -> int: ...
    @property
    def output_tokens(self) -> int:
        """The stream's own count, else an estimate."""

@final
class Other:
    """Anything else, such as an Anthropic stream's signatures and block boundaries."""

    @property
    def json(self) -> str: ...

_Event: TypeAlias = Text | Reasoning | CallStarted | CallArguments | Call | Rejected | Cut | End | Other

class StreamError(Exception):
    """The round broke, and has no End: the stream held an error, broke off or passed a limit."""

    kind: str
    """A stable name, such as "disconnected" or "rate_limited"."""
    events: list[_Event]
    """Those that came before it, from the same input."""

@final
class Parser:
    """Reads one round, as bytes or as text but not both. Each method gives the events that its input completes.

    Bad tools or options raise ValueError, input out of order RuntimeError, and a broken round StreamError.
    """

    def __new__(
        cls,
        tools: str | Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        dialect: Literal["openai", "anthropic", "qwen", "ollama"] | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        text_calls: bool | None = None,
        json_output: bool | None = None,
        max_calls: int | None = None,
        max_held_bytes: int | None = None,
        max_depth: int | None = None,
        stop_sequences: Sequence[str] | None = None,
        tool_results: Sequence[str] | None = None,
        prompt_texts: Sequence[str] | None = None,
        family: str | None = None,
        families: str | Mapping[str, Any] | None = None,
        starts_in_reasoning: bool | None = None,
        cut_repeats: bool | None = None,
        cut_prose: bool | None = None,
        check_schema: bool | None = None,
        provisional: bool | None = None,
        spans: bool | None = None,
    ) -> Parser:
        """`tools` and `tool_choice` are as in a request to OpenAI or Anthropic; `tools` may also be JSON text."""

    def grammar(self) -> Grammar:
        """The grammar of a reply whose calls need no repair. Raises ValueError unless `family` writes JSON."""

    def copy(self) -> Parser:
        """An independent parser in the same state, for a fork or a rollback."""

    def __copy__(self) -> Parser: ...
    def __deepcopy__(self, memo: object, /) -> Parser: ...
    def feed(self, data: bytes | bytearray) -> list[_Event]:
        """Takes a piece of a server's response body in `dialect`, split anywhere."""

    def feed_text(self, text: str) -> list[_Event]:
        """Takes a delta of the answer. Leave special tokens in, since some families mark their calls with them."""

    def feed_reasoning(self, text: str) -> list[_Event]:
        """Takes a delta of reasoning that the server has separated from the answer."""

    def finish(self, stop: Literal["end_turn", "max_tokens", "refusal"] | None = None) -> list[_Event]:
        """The output is over. `stop` is for text; say "max_tokens" if the limit ended it."""
