"""An OpenAI-compatible server over `transformers`, with toolgate's parser in place of an engine's own.

    pip install torch transformers xgrammar ./core/python
    python core/python/examples/server.py --model HuggingFaceTB/SmolLM2-135M-Instruct --grammar

It serves POST /v1/chat/completions and GET /v1/models on loopback, one request at a time.
"""

import argparse
import json
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]
from reply import Json, Tokens, WithdrawnCall, choices, whole
from toolgate_parser import Parser

MAX_BODY_BYTES = 1 << 20
TEACHING = """You can call these functions:
{tools}

To call one, reply with:
<tool_call>
{{"name": "the function's name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>"""


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def for_template(message: Json) -> Json:
    """Chat templates take a message's text as one string, and a call's arguments as an object."""
    calls = [
        {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"])}}
        for call in message.get("tool_calls") or []
    ]
    return {**message, "content": text_of(message), **({"tool_calls": calls} if calls else {})}


def as_plain_text(message: Json) -> Json:
    """A message for a chat template that has no place for calls and results."""
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    calls = [f"<tool_call>\n{json.dumps(call['function'])}\n</tool_call>" for call in message.get("tool_calls") or []]
    return {"role": message["role"], "content": message["content"] + "\n".join(calls)}


class Engine:
    """One model, and what is known of it."""

    def __init__(self, name: str, family: str, has_grammar: bool) -> None:
        self.name, self.family = name, family
        # A family that does not exist, or that has no grammar, should stop the start and not a request.
        probe = Parser([], family=family)
        if has_grammar:
            probe.grammar()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        ends = self.model.generation_config.eos_token_id
        self.end_tokens = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        self.compiler: Any = None
        if has_grammar:
            import xgrammar  # type: ignore[import-not-found, unused-ignore]

            vocabulary = xgrammar.TokenizerInfo.from_huggingface(
                self.tokenizer, vocab_size=self.model.config.vocab_size, stop_token_ids=list(self.end_tokens)
            )
            self.compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=torch.get_num_threads())
            self.constrain: Any = xgrammar.contrib.hf.LogitsProcessor

    def prompt(self, messages: list[Json], tools: list[Json]) -> str:
        messages = [for_template(message) for message in messages]
        if "tools" not in str(self.tokenizer.chat_template):
            messages = [as_plain_text(message) for message in messages]
            if tools:
                listed = "\n".join(json.dumps(tool["function"]) for tool in tools)
                messages.insert(0, {"role": "system", "content": TEACHING.format(tools=listed)})
        return str(
            self.tokenizer.apply_chat_template(
                messages, tools=tools or None, add_generation_prompt=True, tokenize=False
            )
        )

    def start(self, request: Json, usage: Json) -> tuple[Tokens, Parser]:
        """Validates the request, and gives the tokens of its reply and their parser. `usage` is kept current."""
        tools, messages = request.get("tools") or [], request["messages"]
        prompt = self.prompt(messages, tools)
        stop = request.get("stop") or []
        parser = Parser(
            tools,
            family=self.family,
            starts_in_reasoning=prompt.rstrip().endswith("<think>"),
            tool_choice=request.get("tool_choice"),
            max_calls=1 if request.get("parallel_tool_calls") is False else None,
            stop_sequences=[stop] if isinstance(stop, str) else stop,
            tool_results=[text_of(message) for message in messages if message["role"] == "tool"],
            provisional=bool(request.get("stream")),
        )
        constraint = None
        if self.compiler and tools:
            constraint = self.constrain(self.compiler.compile_structural_tag(parser.grammar().structural_tag))

        ids = self.tokenizer.encode(prompt, add_special_tokens=False)
        room = self.model.config.max_position_embeddings - len(ids)
        if room <= 0:
            raise ValueError(f"the prompt has {len(ids)} tokens, which exceeds the model's context window")
        limit = min(room, int(request.get("max_completion_tokens") or request.get("max_tokens") or room))
        usage.update(prompt_tokens=len(ids), completion_tokens=0, total_tokens=len(ids))
        return self.generate(ids, limit, float(request.get("temperature") or 0), constraint, usage), parser

    def generate(self, ids: list[int], limit: int, temperature: float, constraint: Any, usage: Json) -> Tokens:
        """Runs the model one step for each token that is asked for."""
        inputs, cache, given = torch.tensor([ids]), None, ""
        generated: list[int] = []
        while len(generated) < limit:
            with torch.inference_mode():
                output = self.model(inputs, past_key_values=cache, logits_to_keep=1)
                scores, cache = output.logits[:, -1], output.past_key_values
                if constraint:
                    scores = constraint(inputs, scores)
                token = int((scores / temperature).softmax(-1).multinomial(1) if temperature > 0 else scores.argmax())
            usage["completion_tokens"] += 1
            usage["total_tokens"] += 1
            if token in self.end_tokens:
                return "end_turn"
            generated.append(token)
            inputs = torch.tensor([[token]])
            # Special tokens stay in, since they mark the calls. A token may end inside a character.
            text = self.tokenizer.decode(generated, clean_up_tokenization_spaces=False).rstrip("\ufffd")
            yield text[len(given) :]
            given = text
        return "max_tokens"


class Handler(BaseHTTPRequestHandler):
    engine: Engine

    def do_GET(self) -> None:
        if self.path != "/v1/models":
            return self.fail(404, "no such route")
        self.send(200, {"object": "list", "data": [{"id": self.engine.name, "object": "model"}]})

    def do_POST(self) -> None:
        if self.path != "/v1/chat/completions":
            return self.fail(404, "no such route")
        usage: Json = {}
        try:
            length = int(self.headers.get("content-length", 0))
            if not 0 < length <= MAX_BODY_BYTES:
                raise ValueError(f"the body must have 1 to {MAX_BODY_BYTES} bytes")
            request = json.loads(self.rfile.read(length))
            chunks = choices(*self.engine.start(request, usage))
        except KeyError as missing:
            return self.fail(400, f"the request lacks {missing}")
        except Exception as error:  # The template, the parser and XGrammar each have their own.
            return self.fail(400, str(error))

        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": self.engine.name}
        if not request.get("stream"):
            return self.send(200, {**head, "object": "chat.completion", "choices": [whole(chunks)], "usage": usage})
        head["object"] = "chat.completion.chunk"
        self.start(200, "text/event-stream")
        try:
            for choice in chunks:
                self.event({**head, "choices": [choice]})
            if (request.get("stream_options") or {}).get("include_usage"):
                self.event({**head, "choices": [], "usage": usage})
            self.wfile.write(b"data: [DONE]\n\n")
        except WithdrawnCall as error:
            self.event({"error": {"message": str(error), "type": "server_error"}})
        except ConnectionError:
            pass  # The client has gone, and nothing asks for another token.

    def start(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()

    def event(self, data: Json) -> None:
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def send(self, status: int, body: Json) -> None:
        self.start(status, "application/json")
        self.wfile.write(json.dumps(body).encode())

    def fail(self, status: int, message: str) -> None:
        self.send(status, {"error": {"message": message, "type": "invalid_request_error"}})


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the hub, or a folder")
    flags.add_argument("--family", default="hermes", help="the model's row in docs/families.md")
    flags.add_argument("--grammar", action="store_true", help="constrain calls with xgrammar")
    flags.add_argument("--port", type=int, default=8000)
    given = flags.parse_args()
    try:
        Handler.engine = Engine(given.model, given.family, given.grammar)
    except ValueError as error:
        flags.error(str(error))
    with HTTPServer(("127.0.0.1", given.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
