"""The example server's generation loop, with scripted tokens in place of a model."""

import unittest
from typing import Literal

from reply import Json, Tokens, WithdrawnCall, choices, whole
from toolgate_parser import Parser

TOOLS = {"grep": {"properties": {"pattern": {"type": "string"}}, "required": ["pattern"]}}
ARGUMENTS = '{"pattern": "a long enough text"}'
CALL = f'<tool_call>\n{{"name": "grep", "arguments": {ARGUMENTS}}}\n</tool_call>\n'


class Example(unittest.TestCase):
    generated = 0

    def tokens(self, text: str, stop: Literal["end_turn", "max_tokens"] = "end_turn") -> Tokens:
        for at in range(0, len(text), 4):
            self.generated = at + 4
            yield text[at : at + 4]
        return stop

    def stream(self, tokens: Tokens) -> tuple[list[Json], str]:
        chunks = list(choices(tokens, Parser(TOOLS, provisional=True)))
        return [call for chunk in chunks for call in chunk["delta"].get("tool_calls", [])], chunks[-1]["finish_reason"]

    def test_a_repeated_call_is_streamed_once_and_stops_the_model(self) -> None:
        calls, finish_reason = self.stream(self.tokens(CALL * 500))
        self.assertEqual(
            ("".join(it["function"]["arguments"] for it in calls), finish_reason), (ARGUMENTS, "tool_calls")
        )
        self.assertGreater(len(calls), 4)
        self.assertLess(self.generated, 3 * len(CALL))

    def test_each_call_has_its_own_id_and_index(self) -> None:
        calls, _ = self.stream(self.tokens(CALL + CALL.replace("long", "new")))
        self.assertEqual(sorted({it["id"]: it["index"] for it in calls if "id" in it}.values()), [0, 1])

    def test_a_streamed_call_that_must_not_run_never_looks_whole(self) -> None:
        with self.assertRaisesRegex(WithdrawnCall, "pattern"):
            self.stream(self.tokens(CALL.replace("pattern", "text")))
        calls, finish_reason = self.stream(self.tokens(CALL[: CALL.index(" text")], "max_tokens"))
        self.assertEqual(
            ("".join(it["function"]["arguments"] for it in calls), finish_reason),
            ('{"pattern": "a long enoug', "length"),
        )

    def test_a_whole_reply_has_reasoning_and_calls_or_the_rejected_text(self) -> None:
        message = whole(choices(self.tokens(f"Look.</think>{CALL}"), Parser(TOOLS, starts_in_reasoning=True)))[
            "message"
        ]
        self.assertEqual(message["reasoning_content"], "Look.")
        self.assertEqual(message["tool_calls"][0]["function"], {"name": "grep", "arguments": ARGUMENTS})
        unknown = CALL.replace("grep", "find").strip()
        choice = whole(choices(self.tokens(unknown), Parser(TOOLS)))
        self.assertEqual((choice["message"]["content"], choice["finish_reason"]), (unknown, "stop"))


if __name__ == "__main__":
    unittest.main()
