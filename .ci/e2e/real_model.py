"""Runs a tool loop of two turns on each API against real llama.cpp and Ollama, with no toolgate setting.

    LLAMA_SERVER=llama-server OLLAMA=ollama GGUF=model.gguf python real_model.py

Any instruct model will do, since the checks are of what the server accepts. The history opens with a few
finished calls, because a model as small as SmolLM2-135M calls a tool only after examples.
"""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sdks import APIS, OUTPUT, REFUSALS, Ask, Turn, chat, messages, responses
from support import MODEL, Json, binary, fetch, free_port, gateway, server

WINDOW = 2048
MAX_TOKENS = 32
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

# The same for Ollama, which finds the form of a call in the template.
OLLAMA_TEMPLATE = """{{- if .Tools }}<|im_start|>system
Tools: {{ range .Tools }}{{ . }}{{ end }}<|im_end|>
{{ end }}{{- range .Messages }}<|im_start|>{{ if eq .Role "tool" }}user{{ else }}{{ .Role }}{{ end }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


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


@contextmanager
def ollama(template: str | None) -> Iterator[str]:
    port, program = free_port(), os.environ["OLLAMA"]
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(WINDOW)}
    lines = [f"FROM {Path(os.environ['GGUF']).resolve()}", "PARAMETER num_thread 1"]
    lines += [f'TEMPLATE """{template}"""'] if template else []
    with tempfile.TemporaryDirectory() as folder, server([program, "serve"], port, env, "/") as running:
        Path(folder, "Modelfile").write_text("\n".join(lines))
        subprocess.run(
            [program, "create", MODEL], cwd=folder, env=env | {"HOME": folder}, capture_output=True, check=True
        )
        try:
            yield running.url
        finally:
            # Killed, it would leave the model's process behind.
            running.process.terminate()
            running.process.wait()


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


def take_turn(ask: Ask, url: str, items: list[Any], stream: bool) -> Turn | None:
    """None if the server took every round, but the model wrote only broken calls."""
    limit = "max_output_tokens" if ask is responses else "max_tokens"
    try:
        return ask(url, items, stream, {"temperature": 0, limit: MAX_TOKENS})
    except REFUSALS as error:
        if "AGENT_TURN_MAX_ATTEMPTS" not in str(error):
            raise
        return None


class RealModel(unittest.TestCase):
    def loops(self, upstream: str, *flags: str) -> str:
        """Gives the gateway's log."""
        with gateway(upstream, *flags) as running:
            for ask in APIS:
                with self.subTest(api=ask.__name__):
                    first = take_turn(ask, running.url, history(ask), True)
                    answered = (
                        first.history if first and first.calls else history(ask) + example(ask, "c", "ls", OUTPUT)
                    )
                    second = take_turn(ask, running.url, answered, False)
                    if first and second:
                        self.assertGreater(second.total_tokens, first.total_tokens - MAX_TOKENS)
                    print(self.id(), ask.__name__, first and first.calls, "then", second and repr(second.text[:60]))
            self.assertNotRegex(running.log(), "error=(?!attempts_exhausted)")
            with self.assertRaisesRegex(REFUSALS, rf"prompt is too long: \d+ tokens > {WINDOW} maximum"):
                messages(running.url, [{"role": "user", "content": "word " * WINDOW}], True)
            return running.log()

    def constrained(self, upstream: str, *flags: str) -> None:
        """With no examples the model makes no call, until it is held to the schema. A stop ends its prose early."""
        schema: Json = {"type": "object", "required": ["colour"], "additionalProperties": False}
        schema["properties"] = {"colour": {"type": "string", "enum": ["blue", "green"]}}
        request: Json = {"model": MODEL, "max_tokens": MAX_TOKENS, "temperature": 0, "stop": [" "]}
        request["messages"] = [{"role": "user", "content": "What colour is the sky?"}]
        request["tools"] = [{"type": "function", "function": {"name": "paint", "parameters": schema}}]
        # llama.cpp may close a connection just as the next round takes it, which costs an attempt.
        with gateway(upstream, "--agent-turn-max-attempts", "5", *flags) as running:
            status, body = fetch(f"{running.url}/v1/chat/completions", request | {"tool_choice": "required"})
            self.assertEqual(status, 200, running.log())
            (call,) = json.loads(body)["choices"][0]["message"]["tool_calls"]
            self.assertIn(json.loads(call["function"]["arguments"]), [{"colour": "blue"}, {"colour": "green"}])
            self.assertIn(b'rungs_total{rung="constrain"} 1', fetch(f"{running.url}/metrics")[1])
            print(self.id(), "constrained", call["function"])

    def facts(self, upstream: str, source: str, **expected: bool) -> None:
        """What the server's own route gives must be just this."""
        key = {"x-api-key": "an-admin-key-for-this-test"}
        with gateway(upstream, env={"API_KEY": key["x-api-key"]}) as running:
            fetch(f"{running.url}/v1/models", None, key)
            (server_view,) = json.loads(fetch(f"{running.url}/api/overview", None, key)[1])["upstreams"]
            (model,) = server_view["facts"]
            self.assertEqual({it["name"]: it["value"] for it in model["facts"] if it["source"] == source}, expected)

    def cold_start(self, upstream: str) -> None:
        """With no model loaded, the gateway's first turn has a prompt that Ollama's `/v1` would cut."""
        self.assertEqual(json.loads(fetch(f"{upstream}/api/ps")[1])["models"], [])
        with gateway(f"{upstream}/v1") as running:
            long = [{"role": "user", "content": "1234567," * WINDOW}, {"role": "user", "content": "Go on."}]
            with self.assertRaisesRegex(REFUSALS, "prompt is too long"):
                chat(running.url, long, True)
            self.assertNotIn("learnt", running.log())

    def own_api(self, upstream: str) -> None:
        """The setting decides Ollama's window, and its own client gets what Ollama alone would give."""
        request: Json = {"model": MODEL, "stream": False, "messages": [{"role": "user", "content": "Say hello."}]}
        request["options"] = {"temperature": 0, "num_predict": 3}
        with gateway(upstream, "--context-window", str(WINDOW // 2)) as running:
            through = json.loads(fetch(f"{running.url}/api/chat", request)[1])
            (loaded,) = json.loads(fetch(f"{running.url}/api/ps")[1])["models"]
        self.assertEqual(loaded["context_length"], WINDOW // 2)
        request["options"]["num_ctx"] = WINDOW // 2
        direct = json.loads(fetch(f"{upstream}/api/chat", request)[1])
        self.assertEqual(through.keys(), direct.keys())
        for key in ("message", "done_reason", "prompt_eval_count", "eval_count"):
            self.assertEqual(through[key], direct[key])

    def doctor(self, upstream: str) -> str:
        command = [binary(), "doctor", "--upstream", upstream, "--data-save-mode", "none"]
        return subprocess.run(command, env={}, capture_output=True, text=True, check=False).stdout

    def test_llama_with_native_tools_on_both_of_its_apis(self) -> None:
        with llama(TEMPLATE) as url:
            self.facts(url, "/props", tools=True, past_calls=True, parallel_calls=True, system_role=True, images=False)
            self.assertNotIn("learnt", self.loops(url))
            self.assertNotIn("learnt", self.loops(url, "--dialect", "anthropic"))
            self.constrained(url, "--tools", "prompt")

    def test_llama_with_a_template_that_drops_tools_and_no_vision(self) -> None:
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        request: Json = {"model": MODEL, "max_tokens": 1, "messages": [{"role": "user", "content": [image]}]}
        request["tools"] = [{"type": "function", "function": {"name": "Bash", "description": "Runs a command. " * 25}}]
        with llama(None) as url, gateway(url) as running:
            self.assertEqual(fetch(f"{running.url}/v1/chat/completions", request)[0], 200, running.log())
            self.assertNotIn("learnt", running.log())
            self.facts(url, "/props", tools=False, system_role=True, images=False)

    def test_ollama_with_native_tools(self) -> None:
        with ollama(OLLAMA_TEMPLATE) as url:
            self.cold_start(url)
            self.facts(url, "/api/show", tools=True, past_calls=True, images=False, reasoning=False)
            self.assertNotIn("learnt", self.loops(url))
            self.constrained(url)
            self.assertRegex(self.doctor(url), rf"(?s)has {WINDOW} tokens.*native tools")
            self.own_api(url)

    def test_ollama_with_a_model_that_takes_no_tools(self) -> None:
        with ollama(None) as url:
            self.facts(url, "/api/show", tools=False, images=False, reasoning=False)
            self.assertNotIn("learnt", self.loops(url))
            self.assertRegex(self.doctor(url), r"(?s)tools: no \(/api/show\).*prompt tools")


if __name__ == "__main__":
    unittest.main()
