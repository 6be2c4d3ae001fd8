"""Has the official SDKs get a tool call from a real llama.cpp server and send its result back.

    LLAMA_SERVER=llama-server GGUF=model.gguf python real_model.py

Any instruct model will do. The history opens with a few finished calls, because a model as small as
SmolLM2-135M calls a tool only after examples.
"""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from sdks import APIS, REFUSALS, Ask, chat, messages
from support import MODEL, Json, binary, free_port, gateway, server

WINDOW = 2048
GREEDY: Json = {"temperature": 0}
EXAMPLES = [("pwd", "/project"), ("git status", "clean"), ("whoami", "user")]

# ChatML with Hermes calls, from which llama.cpp works out how to parse native ones.
TEMPLATE = """
{%- if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@contextmanager
def llama(template: str | None) -> Iterator[str]:
    port = free_port()
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["GGUF"], "--alias", MODEL, "--offline", "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(WINDOW), "--parallel", "1"]
    # One thread: more of them spin against each other on a busy machine.
    command += ["--threads", "1"]
    with tempfile.TemporaryDirectory() as folder:
        if template:
            Path(folder, "template.jinja").write_text(template)
            command += ["--chat-template-file", f"{folder}/template.jinja"]
        with server(command, port) as running:
            yield running.url


def example(ask: Ask, call_id: str, command: str, output: str) -> list[Json]:
    arguments = {"command": command}
    if ask is messages:
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]},
        ]
    function = {"name": "Bash", "arguments": json.dumps(arguments)}
    if ask is chat:
        return [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ]
    return [
        {"type": "function_call", "call_id": call_id, **function},
        {"type": "function_call_output", "call_id": call_id, "output": output},
    ]


def history(ask: Ask) -> list[Any]:
    items: list[Json] = []
    for number, (command, output) in enumerate(EXAMPLES):
        items += [{"role": "user", "content": f"Run: {command}"}, *example(ask, f"call_{number}", command, output)]
        items.append({"role": "assistant", "content": f"It printed: {output}"})
    return [*items, {"role": "user", "content": "Run: ls"}]


class RealModel(unittest.TestCase):
    def round_trips(self, upstream: str, *flags: str) -> None:
        with gateway(upstream, *flags) as running:
            for ask, stream in product(APIS, (True, False)):
                with self.subTest(flags=flags, api=ask.__name__, stream=stream):
                    turn = ask(running.url, history(ask), stream, GREEDY)
                    self.assertEqual(turn.calls, [("Bash", {"command": "ls"})], running.log())
                    # What so small a model makes of a result is chance, but the server must have read it.
                    after = ask(running.url, turn.history, stream, GREEDY)
                    self.assertGreater(after.total_tokens, turn.total_tokens)
                    print(*flags, ask.__name__, f"{stream=}", turn.calls, "then", after.calls or repr(after.text[:60]))
            with self.assertRaisesRegex(REFUSALS, rf"prompt is too long: \d+ tokens > {WINDOW} maximum"):
                messages(running.url, [{"role": "user", "content": "word " * WINDOW}], True)

    def doctor(self, upstream: str) -> str:
        command = [binary(), "doctor", "--upstream", upstream, "--data-save-mode", "none"]
        return subprocess.run(command, env={}, capture_output=True, text=True, check=False).stdout

    def test_native_tools_on_both_of_its_apis(self) -> None:
        with llama(TEMPLATE) as url:
            self.round_trips(url, "--text-calls", "false")
            self.round_trips(url, "--dialect", "anthropic")
            self.assertIn("--tools native", self.doctor(url))

    def test_tools_taught_by_prompt(self) -> None:
        with llama(None) as url:
            self.round_trips(url, "--tools", "prompt")
            self.assertRegex(self.doctor(url), rf"(?s)has {WINDOW} tokens.*native tools +no call.*prompt tools")


if __name__ == "__main__":
    unittest.main()
