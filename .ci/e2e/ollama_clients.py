"""Runs a tool loop with a faulty turn through the `ollama` library and LangChain's `ChatOllama`.

TOOLGATE=path/to/toolgate python ollama_clients.py
"""

import json
import unittest
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import ollama
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_ollama import ChatOllama

from support import CONTEXT_WINDOW, MODEL, Json, Refusal, Upstream, answer, fetch, gateway, written_call

KEY = "a-key-for-this-test"
HEADERS = {"authorization": f"Bearer {KEY}"}
FILES = {"a.txt": "alpha", "b.txt": "beta"}
TASK = "Read a.txt and b.txt."


def read_file(path: str) -> str:
    """Reads a file.

    Args:
        path: The file's name
    """
    return FILES[path]


def model(request: Json) -> Iterable[bytes] | Refusal:
    """Calls a tool that does not exist, then writes its calls as text, and then answers from their results."""
    messages = request["messages"]
    results = {it["tool_call_id"]: it["content"] for it in messages if it["role"] == "tool"}
    calls = {call["id"]: call["function"] for it in messages for call in it.get("tool_calls", [])}
    read = {json.loads(it["arguments"])["path"]: results[key] for key, it in calls.items() if it["name"] == "read_file"}
    if read:
        return answer("openai", json.dumps(read))
    if len(messages) == 1:
        return answer("openai", calls=[("show_document", {"path": "a.txt"})])
    return answer("openai", "".join(written_call("read_file", {"path": it}) for it in FILES), reasoning="Both files.")


class OllamaClients(unittest.TestCase):
    def setUp(self) -> None:
        stack = self.enterContext(ExitStack())
        self.upstream = stack.enter_context(Upstream(model))
        self.url = stack.enter_context(gateway(self.upstream.url(), env={"API_KEY": KEY})).url
        self.client = ollama.Client(self.url, headers=HEADERS, trust_env=False)
        stack.callback(self.client.close)

    def assert_done(self, text: object) -> None:
        """Each result reached its own call, and the faulty turn took one retry."""
        self.assertEqual(text, json.dumps(FILES))
        self.assertEqual(len(self.upstream.requests), 3)
        self.upstream.requests.clear()

    def ask(self, history: list[Any], stream: bool) -> ollama.Message:
        if not stream:
            return self.client.chat(MODEL, history, tools=[read_file], think=True).message
        parts = [it.message for it in self.client.chat(MODEL, history, tools=[read_file], think=True, stream=True)]
        return ollama.Message(
            role="assistant",
            content="".join(it.content or "" for it in parts),
            thinking="".join(it.thinking or "" for it in parts),
            tool_calls=[call for it in parts for call in it.tool_calls or []],
        )

    def test_the_ollama_library(self) -> None:
        for stream in (True, False):
            history: list[Any] = [{"role": "user", "content": TASK}]
            said = self.ask(history, stream)
            self.assertEqual(said.thinking, "Both files.")
            history.append(said)
            for call in said.tool_calls or []:
                output = read_file(**call.function.arguments)
                history.append({"role": "tool", "tool_name": call.function.name, "content": output})
            self.assert_done(self.ask(history, stream).content)

    def test_chat_ollama(self) -> None:
        options = {"headers": HEADERS, "trust_env": False}
        chat = ChatOllama(model=MODEL, base_url=self.url, client_kwargs=options, validate_model_on_init=True)
        agent = chat.bind_tools([read_file])
        history: list[BaseMessage] = [HumanMessage(TASK)]
        said = agent.invoke(history)
        assert isinstance(said, AIMessage)
        history += [said, *(ToolMessage(read_file(**it["args"]), tool_call_id=it["id"]) for it in said.tool_calls)]
        self.assert_done("".join(str(it.content) for it in agent.stream(history)))
        (run,) = json.loads(fetch(f"{self.url}/api/runs", None, HEADERS)[1])["runs"]
        self.assertEqual(run["turns"], 2, "the calls had no ids, and yet their turns make one run")

    def test_the_other_routes(self) -> None:
        self.assertEqual([it.model for it in self.client.list().models], [MODEL])
        self.assertEqual([it.context_length for it in self.client.ps().models], [CONTEXT_WINDOW])
        self.assertIn("tools", self.client.show(MODEL).capabilities or [])
        self.upstream.script = lambda _: answer("openai", "Hello.")
        self.assertEqual("".join(it.response or "" for it in self.client.generate(MODEL, "Hi", stream=True)), "Hello.")
        self.upstream.script = lambda _: Refusal(200, {"data": [{"index": 0, "embedding": [0.5]}]})
        self.assertEqual(self.client.embed("embedder", "Hi").embeddings, [[0.5]])
        with self.assertRaisesRegex(ollama.ResponseError, "model server itself"):
            self.client.pull(MODEL)


if __name__ == "__main__":
    unittest.main()
