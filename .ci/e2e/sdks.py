"""Drives all three APIs with the official Python SDKs, above all their stream helpers."""

import json
import time
import unittest
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

import anthropic
import openai
from support import MODEL, Call, Json, Refusal, Script, Upstream, answer, delta, gateway, written_call

SCHEMA: Json = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "timeout": {"type": "integer"}},
    "required": ["command"],
}
QUESTION: Json = {"role": "user", "content": "List the files."}
OUTPUT = "three-files-found"


@dataclass
class Turn:
    """A reply, and the history that answers each of its calls with OUTPUT."""

    text: str
    calls: list[Call]
    total_tokens: int
    history: list[Any]


def anthropic_client(url: str) -> anthropic.Anthropic:
    # Strict validation holds each reply to the SDK's own types.
    return anthropic.Anthropic(base_url=url, api_key="any", max_retries=0, _strict_response_validation=True)


def openai_client(url: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0, _strict_response_validation=True)


def messages(url: str, history: list[Any], stream: bool, extra: Json | None = None) -> Turn:
    tools = [{"name": "Bash", "description": "Runs a command.", "input_schema": SCHEMA}]
    request: Json = {"model": MODEL, "max_tokens": 200, "messages": history, "tools": tools, "extra_body": extra}
    with anthropic_client(url) as client:
        if stream:
            with client.messages.stream(**request) as events:
                message: anthropic.types.Message = events.get_final_message()
        else:
            message = client.messages.create(**request)
    uses = [block for block in message.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": OUTPUT} for use in uses]
    return Turn(
        "".join(block.text for block in message.content if block.type == "text"),
        [(use.name, dict(use.input)) for use in uses],
        message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0) + message.usage.output_tokens,
        [*history, {"role": "assistant", "content": message.content}, {"role": "user", "content": results}],
    )


def chat(url: str, history: list[Any], stream: bool, extra: Json | None = None) -> Turn:
    function = {"name": "Bash", "description": "Runs a command.", "parameters": SCHEMA}
    tools = [{"type": "function", "function": function}]
    request: Json = {"model": MODEL, "max_tokens": 200, "messages": history, "tools": tools, "extra_body": extra}
    with openai_client(url) as client:
        if stream:
            with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                completion: openai.types.chat.ChatCompletion = events.get_final_completion()
        else:
            completion = client.chat.completions.create(**request)
    message = completion.choices[0].message
    calls = [call for call in message.tool_calls or [] if call.type == "function"]
    return Turn(
        message.content or "",
        [(call.function.name, json.loads(call.function.arguments)) for call in calls],
        completion.usage.total_tokens if completion.usage else 0,
        [*history, message, *({"role": "tool", "tool_call_id": call.id, "content": OUTPUT} for call in calls)],
    )


def responses(url: str, history: list[Any], stream: bool, extra: Json | None = None) -> Turn:
    tools = [{"type": "function", "name": "Bash", "description": "Runs a command.", "parameters": SCHEMA}]
    request: Json = {"model": MODEL, "max_output_tokens": 200, "input": history, "tools": tools, "extra_body": extra}
    with openai_client(url) as client:
        if stream:
            with client.responses.stream(**request) as events:
                response: openai.types.responses.Response = events.get_final_response()
        else:
            response = client.responses.create(**request)
    calls = [item for item in response.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": OUTPUT} for call in calls]
    return Turn(
        response.output_text,
        [(call.name, json.loads(call.arguments)) for call in calls],
        response.usage.total_tokens if response.usage else 0,
        [*history, *response.output, *results],
    )


Ask = Callable[[str, list[Any], bool, Json | None], Turn]
APIS: list[Ask] = [messages, chat, responses]
REFUSALS = (anthropic.APIStatusError, openai.APIStatusError)


@contextmanager
def served(script: Script, dialect: str = "openai") -> Iterator[tuple[str, Upstream]]:
    with Upstream(script) as upstream, gateway(upstream.url(dialect), "--dialect", dialect) as running:
        yield running.url, upstream


class Sdks(unittest.TestCase):
    def each_way(self, check: Callable[[Ask, bool], None]) -> None:
        for ask, stream in product(APIS, (True, False)):
            with self.subTest(api=ask.__name__, stream=stream):
                check(ask, stream)

    def refusal(self, url: str, ask: Ask, stream: bool) -> anthropic.APIStatusError | openai.APIStatusError:
        try:
            ask(url, [QUESTION], stream, None)
        except REFUSALS as error:
            return error
        self.fail("the request succeeded")

    def round_trip(self, dialect: str, first: Callable[[], Iterable[bytes]]) -> None:
        """`first` must ask for `ls` and `pwd`. Their results must reach the upstream."""

        def script(request: Json) -> Iterable[bytes]:
            answered = json.dumps(request).count(OUTPUT) == 2
            return answer(dialect, "Trois fichiers, voilà.") if answered else first()

        def check(ask: Ask, stream: bool) -> None:
            turn = ask(url, [QUESTION], stream, None)
            self.assertEqual(turn.calls, [("Bash", {"command": "ls", "timeout": 5}), ("Bash", {"command": "pwd"})])
            turn = ask(url, turn.history, stream, None)
            self.assertEqual((turn.text, turn.calls, turn.total_tokens), ("Trois fichiers, voilà.", [], 120))

        with served(script, dialect) as (url, _):
            self.each_way(check)

    def test_native_calls_and_their_results_cross_every_dialect(self) -> None:
        calls: list[Call] = [("Bash", {"command": "ls", "timeout": "5"}), ("Bash", {"command": "pwd"})]
        for dialect in ("openai", "qwen", "anthropic"):
            with self.subTest(dialect=dialect):
                self.round_trip(dialect, partial(answer, dialect, "Looking.", reasoning="Hm.", calls=calls))

    def test_calls_written_as_text_arrive_as_calls(self) -> None:
        text = written_call("bash", {"command": "ls", "timeout": 5}) + written_call("Bash", {"command": "pwd"}) * 50
        self.round_trip("openai", lambda: answer("openai", f"Looking.\n{text}"))

    def test_signed_thinking_goes_back_to_an_anthropic_upstream(self) -> None:
        script = partial(answer, "anthropic", reasoning="Hm.", calls=[("Bash", {"command": "ls"})])
        with served(lambda _: script(), "anthropic") as (url, upstream):
            for ask in (messages, responses):
                ask(url, ask(url, [QUESTION], True).history, True)
                thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed:Hm."}
                self.assertEqual(upstream.requests[-1]["messages"][1]["content"][0], thinking, ask.__name__)

    def test_other_reasoning_goes_back_to_its_upstream_but_never_to_anthropic(self) -> None:
        def script(dialect: str) -> Script:
            return lambda _: answer(dialect, reasoning="My thought.", calls=[("Bash", {"command": "ls"})])

        with served(script("openai")) as (url, own), served(script("anthropic"), "anthropic") as (other_url, other):
            for ask in APIS:
                history = ask(url, [QUESTION], True, None).history
                ask(url, history, True, None)
                ask(other_url, history, True, None)
                self.assertIn("My thought.", json.dumps(own.requests[-1]), ask.__name__)
                self.assertNotIn("My thought.", json.dumps(other.requests[-1]), ask.__name__)

    def test_an_overflow_is_the_400_that_makes_agents_compact(self) -> None:
        words = "request (3031 tokens) exceeds the available context size (2048 tokens), try increasing it"

        def check(ask: Ask, stream: bool) -> None:
            error = self.refusal(url, ask, stream)
            self.assertEqual(error.status_code, 400)
            self.assertIn("prompt is too long: 3031 tokens > 2048 maximum", error.message)

        with served(lambda _: Refusal(400, {"error": {"message": words}})) as (url, _):
            self.each_way(check)

    def test_a_rate_limit_always_says_how_long_to_wait(self) -> None:
        def check(ask: Ask, stream: bool) -> None:
            error = self.refusal(url, ask, stream)
            self.assertEqual((error.status_code, error.response.headers["retry-after"]), (429, "5"))

        with served(lambda _: Refusal(429, {"error": "busy"})) as (url, _):
            self.each_way(check)

    def test_a_stream_that_breaks_off_raises(self) -> None:
        def check(ask: Ask, stream: bool) -> None:
            # The Responses helper reports every failure as a missing last event.
            with self.assertRaisesRegex((anthropic.APIError, openai.APIError, RuntimeError), "upstream|completed"):
                ask(url, [QUESTION], stream, None)

        with served(lambda _: islice(answer("openai", "Half of a sentence"), 2)) as (url, _):
            self.each_way(check)

    def test_keep_alives_change_nothing(self) -> None:
        def slow(_: Json) -> Iterator[bytes]:
            for piece in answer("openai", "Wait for it.", calls=[("Bash", {"command": "ls"})]):
                time.sleep(0.03)
                yield piece

        def check(ask: Ask, stream: bool) -> None:
            turn = ask(running.url, [QUESTION], stream, None)
            self.assertEqual((turn.text, turn.calls), ("Wait for it.", [("Bash", {"command": "ls"})]))

        with Upstream(slow) as upstream, gateway(upstream.url(), "--keep-alive-interval", "10ms") as running:
            self.each_way(check)

    def test_models_are_listed_and_tokens_counted(self) -> None:
        with served(lambda _: []) as (url, _), anthropic_client(url) as claude, openai_client(url) as gpt:
            self.assertEqual([model.id for model in claude.models.list()], [MODEL])
            self.assertEqual([model.id for model in gpt.models.list()], [MODEL])
            count = claude.messages.count_tokens(model=MODEL, messages=[{"role": "user", "content": "word " * 400}])
            self.assertIn(count.input_tokens, range(300, 700))

    def test_signatures_come_back_through_a_restart(self) -> None:
        signature = {"google": {"thought_signature": "c2ln"}}
        details = [{"type": "reasoning.encrypted", "index": 0, "data": "ZGF0YQ=="}]
        call = {"index": 0, "function": {"name": "Bash", "arguments": '{"command": "ls"}'}, "extra_content": signature}
        frames = [delta({"tool_calls": [call]}), delta({"reasoning_details": details}, "tool_calls")]

        def check(ask: Ask, stream: bool) -> None:
            ask(restarted, ask(url, [QUESTION], stream, None).history, stream, None)
            said = upstream.requests[-1]["messages"][1]
            self.assertEqual((said["tool_calls"][0]["extra_content"], said["reasoning_details"]), (signature, details))

        with served(lambda _: frames) as (url, _), served(lambda _: answer("openai", "Done.")) as (restarted, upstream):
            self.each_way(check)

    def test_a_refusal_is_read_as_one(self) -> None:
        with served(lambda _: [delta({"refusal": "No."}, "stop")]) as (url, _), openai_client(url) as client:
            with client.chat.completions.stream(model=MODEL, messages=[{"role": "user", "content": "Hi."}]) as chunks:
                self.assertEqual(chunks.get_final_completion().choices[0].message.refusal, "No.")
            with client.responses.stream(model=MODEL, input="Hi.") as events:
                self.assertIn("'refusal': 'No.'", str(events.get_final_response().output[0].to_dict(warnings=False)))


if __name__ == "__main__":
    unittest.main()
