"""The installed module, as a Python program uses it."""

import copy
import json
import threading
import unittest
from collections.abc import Sequence
from pathlib import Path

from toolgate_parser import Call, CallArguments, CallStarted, Cut, End, Parser, Reasoning, Rejected, StreamError, Text

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "Bash", "parameters": SCHEMA}}]
CALL = '<tool_call>{"name": "Bash", "arguments": {"command": "grep "día" 🙂"}}</tool_call>'
CAPTURE = Path(__file__).parents[3] / "fixtures/captures/04-native-simple.sse"


def read(text: str, size: int = 1) -> Sequence[object]:
    parser = Parser(TOOLS)
    return [event for at in range(0, len(text), size) for event in parser.feed_text(text[at : at + size])] + [
        *parser.finish()
    ]


def frame(content: str) -> bytes:
    return f"data: {json.dumps({'choices': [{'delta': {'content': content}}]})}\n\n".encode()


class Deltas(unittest.TestCase):
    def test_a_call_comes_whole_however_it_is_split(self) -> None:
        for size in (1, 4, 1000):
            *prose, call, end = read(f"Looking.\n{CALL}", size)
            assert isinstance(call, Call) and isinstance(end, End)
            self.assertEqual("".join(it.text for it in prose if isinstance(it, Text)).strip(), "Looking.")
            self.assertEqual((call.name, json.loads(call.arguments)), ("Bash", {"command": 'grep "día" 🙂'}))
            self.assertEqual(
                (call.channel, call.repairs, end.stop, end.hint), ("text", ["inner_quotes"], "tool_use", None)
            )

    def test_a_repeat_is_cut_and_later_input_is_ignored(self) -> None:
        kinds = [type(event) for event in read(CALL * 50)]
        self.assertEqual((kinds.count(Call), kinds[-2:]), (1, [Cut, End]))

    def test_an_invented_tool_is_rejected_with_a_hint(self) -> None:
        rejected, *_, end = read(CALL.replace("Bash", "Deploy").replace('"día"', "a"))
        assert isinstance(rejected, Rejected) and isinstance(end, End)
        self.assertEqual((rejected.name, rejected.verdict, end.retry), ("Deploy", "unknown_tool", "tool_error"))
        self.assertIn("Bash", end.hint or "")
        self.assertEqual(rejected.raw, CALL.replace("Bash", "Deploy").replace('"día"', "a"))

    def test_a_call_that_the_limit_cut_does_not_come(self) -> None:
        parser = Parser(TOOLS)
        events = parser.feed_reasoning("Hm.") + parser.feed_text(CALL[:60]) + parser.finish("max_tokens")
        self.assertEqual(repr(events[0]), "Reasoning(text='Hm.')")
        self.assertEqual([type(it) for it in events if not isinstance(it, Cut)], [Reasoning, Rejected, End])

    def test_a_parser_may_move_to_another_thread(self) -> None:
        parser = Parser(json.dumps(TOOLS), tool_choice="required", max_calls=None)
        (worker := threading.Thread(target=parser.feed_text, args=(CALL[:30],))).start()
        worker.join()
        self.assertEqual(parser.feed_text(CALL[30:]) + parser.finish(), read(CALL))


class Engine(unittest.TestCase):
    def test_it_says_what_it_knows_of_its_model(self) -> None:
        file = {"version": 1, "families": [{"name": "acme", "grammar": "json", "call": ["<do {name}>", "</do>"]}]}
        call = '<do Bash>{"command": "ls"}</do>'
        for families in (file, json.dumps(file)):
            parser = Parser(
                TOOLS, families=families, family="acme", starts_in_reasoning=True, cut_repeats=False, cut_prose=False
            )
            events = parser.feed_text(f"Look.</think>{call}\n{CALL}\n{call}") + parser.finish()
            self.assertEqual([type(it) for it in events], [Reasoning, Call, Text, Call, End])
            self.assertEqual(parser.grammar().triggers, ["<do"])

    def test_the_whole_schema_includes_patterns(self) -> None:
        parser = Parser({"Bash": {"properties": {"command": {"pattern": "^ls"}}}}, check_schema=True)
        self.assertIsInstance((parser.feed_text(CALL) + parser.finish())[0], Rejected)

    def test_provisional_pieces_join_to_the_call_and_spans_count_bytes(self) -> None:
        block = CALL.replace('"día"', "día")
        parser = Parser(TOOLS, provisional=True, spans=True)
        events = [event for character in f"Voilà.\n{block}" for event in parser.feed_text(character)] + parser.finish()
        started, *pieces, call = [it for it in events if not isinstance(it, Text | End)]
        assert isinstance(started, CallStarted) and isinstance(call, Call) and call.span
        self.assertEqual((started.name, started.number), ("Bash", call.provisional))
        self.assertEqual("".join(it.piece for it in pieces if isinstance(it, CallArguments)), call.arguments)
        self.assertEqual(f"Voilà.\n{block}".encode()[call.span.start : call.span.end].decode(), block)

    def test_a_copy_goes_its_own_way(self) -> None:
        parser = Parser(TOOLS)
        parser.feed_text(CALL[:40])
        forks = [parser.copy(), copy.copy(parser), copy.deepcopy(parser)]
        parser.finish("max_tokens")
        for fork in forks:
            self.assertEqual(fork.feed_text(CALL[40:]) + fork.finish(), read(CALL))


class Bytes(unittest.TestCase):
    def test_a_real_stream_gives_its_call(self) -> None:
        parser = Parser(TOOLS, dialect="openai")
        events = [event for byte in CAPTURE.read_bytes() for event in parser.feed(bytearray([byte]))] + parser.finish()
        self.assertEqual([(it.name, it.channel) for it in events if isinstance(it, Call)], [("Bash", "native")])

    def test_an_error_is_raised_with_the_events_before_it(self) -> None:
        with self.assertRaisesRegex(StreamError, "out of memory") as caught:
            Parser(TOOLS).feed(frame("So far") + b'data: {"error": {"message": "out of memory"}}\n\n')
        self.assertEqual([repr(it) for it in caught.exception.events], ["Text(text='So far')"])

    def test_a_stream_that_breaks_off_is_an_error(self) -> None:
        parser = Parser(TOOLS)
        parser.feed(frame(CALL[:40]))
        with self.assertRaises(StreamError) as caught:
            parser.finish()
        self.assertEqual(caught.exception.kind, "disconnected")


class Misuse(unittest.TestCase):
    def test_each_mistake_names_its_cause(self) -> None:
        fed, finished = Parser(TOOLS), Parser(TOOLS)
        fed.feed(b"")
        finished.finish()
        untyped: type = Parser
        for error, cause, mistake in [
            (ValueError, "tools", lambda: Parser("[{")),
            (ValueError, "max_cals", lambda: untyped(TOOLS, max_cals=2)),
            (ValueError, "Deploy", lambda: Parser(TOOLS, tool_choice={"name": "Deploy"})),
            (ValueError, "qwen_coder", lambda: Parser(TOOLS, family="qwen")),
            (ValueError, "no grammar", lambda: Parser(TOOLS, family="glm").grammar()),
            (ValueError, "max_tokens", lambda: untyped(TOOLS).finish("stopped")),
            (TypeError, "str", lambda: untyped(TOOLS).feed_text(b"bytes")),
            (RuntimeError, "fed bytes", lambda: fed.feed_text("text")),
            (RuntimeError, "finished", lambda: finished.feed_text("more")),
        ]:
            self.assertRaisesRegex(error, cause, mistake)


if __name__ == "__main__":
    unittest.main()
