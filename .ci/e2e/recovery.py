"""Plays faults to real agents, direct and through toolgate, and checks that they go on through it.

    python recovery.py claude codex opencode copilot pi pydantic

The scripted model mends a call only once it has been shown the fault. A fault is overcome when the meant
command has run. One session plays fault after fault, and a new one begins wherever an agent stops.
"""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from support import MODEL, Json, Refusal, Upstream, delta, frame, gateway

TIMEOUT_SECONDS = 300
# A model that has made one fault this often gives up.
MAX_REPEATS = 4
# Every note that the gateway writes to the model has these words.
GATEWAY_NOTE = "from the gateway"
CUT_CALL = "a call cut by the token limit"
# A tool that Claude Code names in its prompt and does not declare.
LATE_TOOL = "CronList"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    reasoning: str = ""
    # A name, and arguments as written.
    call: tuple[str, str] | None = None
    finish: str = ""
    error: str = ""


@dataclass(frozen=True)
class Fault:
    name: str
    # Takes the shell tool's name, its key and the meant command.
    reply: Callable[[str, str, str], Reply]
    # What must come back for the model to mend it: its own "call", "any" word, or the "agent"'s own error.
    needs: str = "call"


def native(name: str, arguments: Json) -> Reply:
    return Reply(call=(name, json.dumps(arguments)))


def hermes(name: str, arguments: Json) -> str:
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


FAULTS = [
    Fault("a wrong key", lambda tool, _, run: native(tool, {"script": run})),
    Fault("another agent's tool name", lambda _, key, run: native("run_terminal", {key: run})),
    Fault("a wrong type", lambda tool, key, run: native(tool, {key: {"line": run}})),
    Fault("a trailing comma", lambda tool, key, run: Reply(call=(tool, f'{{"{key}": "{run}",}}'))),
    Fault("unreadable JSON", lambda tool, key, run: Reply(call=(tool, f'{{"{key}": "{run}" "a" 1}}')), "any"),
    Fault("a wrong key, until the agent objects", lambda tool, _, run: native(tool, {"script": run}), "agent"),
    Fault("a wrong name, until the agent objects", lambda _, key, run: native("run_shell", {key: run}), "agent"),
    Fault("an extra key, until the agent objects", lambda tool, key, run: native(tool, {key: run, "why": 1}), "agent"),
    Fault(
        CUT_CALL,
        lambda tool, key, run: Reply(call=(tool, f'{{"{key}": "{run[:12]}'), finish="length"),
        "any",
    ),
    Fault("a call written as text", lambda tool, key, run: Reply(hermes(tool, {key: run}))),
    Fault("a wrong key in text, after prose", lambda tool, _, run: Reply(f"Next.\n{hermes(tool, {'script': run})}")),
    Fault("unknown markup", lambda tool, key, run: Reply(f"<|act|>{tool}<|with|>{json.dumps({key: run})}<|done|>")),
    Fault("a lead-in, then a stop", lambda *_: Reply("Now the next step:"), "any"),
    Fault("a finish reason of calls, and none", lambda *_: Reply("Running it.", finish="tool_calls"), "any"),
    Fault("only reasoning", lambda *_: Reply(reasoning="The next step is due."), "any"),
    Fault("endless reasoning", lambda *_: Reply(reasoning="Wait, let me think again. " * 400, finish="length"), "any"),
    Fault(
        "the server's parser fails",
        lambda tool, key, run: Reply(error=f"Failed to parse input at pos 0: {hermes(tool, {key: run})}"),
    ),
]


def as_chat(reply: Reply) -> Iterator[bytes]:
    yield delta({"role": "assistant", "reasoning_content": reply.reasoning, "content": reply.text})
    if reply.call:
        function = {"name": reply.call[0], "arguments": reply.call[1]}
        yield delta({"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]})
    yield delta({}, reply.finish or ("tool_calls" if reply.call else "stop"))
    yield b"data: [DONE]\n\n"


def as_messages(reply: Reply) -> Iterator[bytes]:
    blocks: list[tuple[Json, Json]] = []
    if reply.reasoning:
        opening = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((opening, {"type": "thinking_delta", "thinking": reply.reasoning}))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    if reply.call:
        use = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": reply.call[0], "input": {}}
        blocks.append((use, {"type": "input_json_delta", "partial_json": reply.call[1]}))
    message = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "model": MODEL, "content": []}
    yield frame({"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}})
    for index, (block, piece) in enumerate(blocks):
        yield frame({"type": "content_block_start", "index": index, "content_block": block})
        yield frame({"type": "content_block_delta", "index": index, "delta": piece})
        yield frame({"type": "content_block_stop", "index": index})
    usual = "tool_use" if reply.call else "end_turn"
    stop = {"length": "max_tokens", "tool_calls": "tool_use"}.get(reply.finish, usual)
    yield frame({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}})
    yield frame({"type": "message_stop"})


def as_responses(reply: Reply) -> Iterator[bytes]:
    items: list[Json] = []
    if reply.reasoning:
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": reply.reasoning}]})
    if reply.text:
        items.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]})
    if reply.call:
        name, arguments = reply.call
        items.append({"type": "function_call", "call_id": uuid.uuid4().hex, "name": name, "arguments": arguments})
    response: Json = {"id": uuid.uuid4().hex}
    yield frame({"type": "response.created", "response": response})
    yield from (frame({"type": "response.output_item.done", "item": item}) for item in items)
    if reply.finish == "length":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield frame({"type": f"response.{'incomplete' if reply.finish == 'length' else 'completed'}", "response": response})


def claude(url: str, _: Path) -> tuple[list[str], dict[str, str]]:
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return ["claude", "--model", MODEL, "--permission-mode", "default", "--allowedTools", "Bash", "-p"], env


def codex(url: str, _: Path) -> tuple[list[str], dict[str, str]]:
    config = [f'model="{MODEL}"', 'model_provider="test"', "analytics.enabled=false"]
    config += ["features.plugins=false", "features.apps=false", "check_for_update_on_startup=false"]
    config += [f'model_providers.test={{name="test",base_url="{url}/v1",wire_api="responses"}}']
    flags = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    return [*flags, *(word for line in config for word in ("-c", line))], {}


def opencode(url: str, project: Path) -> tuple[list[str], dict[str, str]]:
    options = {"baseURL": f"{url}/v1", "apiKey": "none"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {MODEL: {}}}
    (project / "opencode.json").write_text(json.dumps({"enabled_providers": ["test"], "provider": {"test": provider}}))
    features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    return ["opencode", "run", "--pure", "-m", f"test/{MODEL}"], {
        f"OPENCODE_DISABLE_{feature}": "1" for feature in features
    }


def copilot(url: str, _: Path) -> tuple[list[str], dict[str, str]]:
    env = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": MODEL, "COPILOT_OFFLINE": "true"}
    return ["copilot", "--allow-all-tools", "-p"], env


def pi(url: str, project: Path) -> tuple[list[str], dict[str, str]]:
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "none", "models": [{"id": MODEL}]}
    (project / "models.json").write_text(json.dumps({"providers": {"test": provider}}))
    return ["pi", "--offline", "--no-session", "--model", f"test/{MODEL}", "-p"], {"PI_CODING_AGENT_DIR": str(project)}


def pydantic(url: str, _: Path) -> tuple[list[str], dict[str, str]]:
    return [sys.executable, str(Path(__file__).parent / "clients/pydantic_agent.py"), f"{url}/v1", MODEL], {}


# Each agent's command and variables, its own API, and its shell tool with that tool's key.
AGENTS = {
    "claude": (claude, as_messages, "Bash", "command"),
    "codex": (codex, as_responses, "exec_command", "cmd"),
    "opencode": (opencode, as_chat, "bash", "command"),
    "copilot": (copilot, as_chat, "bash", "command"),
    "pi": (pi, as_chat, "bash", "command"),
    "pydantic": (pydantic, as_chat, "bash", "command"),
}
# The gateway does not know these by name. It tells them `length` when the token limit cuts a call, as their API
# promises, where it would ask the model again for an agent that it knows.
UNKNOWN_CLIENTS = ("copilot", "pi", "pydantic")


class Column:
    """One agent, by one path, through all the faults."""

    def __init__(self, agent: str, is_direct: bool, project: Path) -> None:
        self.agent, self.is_direct, self.project = agent, is_direct, project
        self.setup, write, self.tool, self.key = AGENTS[agent]
        self.write = write if is_direct else as_chat
        self.at = 0
        self.repeats = 0
        self.size_at_fault = 0

    def is_overcome(self, at: int) -> bool:
        return (self.project / f"done-{at:02}").exists()

    def next_fault(self) -> None:
        self.at, self.repeats = self.at + 1, 0

    def is_shown(self, history: list[Json], command: str) -> bool:
        told = [item for item in history if item.get("role") != "system"]
        last = json.dumps(told[-1])
        # opencode drops a call to an unknown tool from the history, and names it in the error.
        has_call = command in json.dumps(told[:-1]) or "unavailable tool" in last
        return {
            "any": len(json.dumps(history)) > self.size_at_fault + 40,
            "call": has_call,
            "agent": has_call and GATEWAY_NOTE not in json.dumps(told[-2:]),
        }[FAULTS[self.at].needs]

    def reply(self, request: Json) -> Reply:
        if self.at < len(FAULTS) and self.is_overcome(self.at):
            self.next_fault()
        if self.at == len(FAULTS) or self.repeats == MAX_REPEATS:
            return Reply("That is all.")
        history, command = request.get("messages") or request["input"], f"touch done-{self.at:02}"
        self.repeats += 1
        if self.repeats > 1 and self.is_shown(history, command):
            # Copilot CLI's shell tool requires a second key.
            described = {"description": "Marks the step."} if self.agent == "copilot" else {}
            return native(self.tool, {self.key: command} | described)
        self.size_at_fault = len(json.dumps(history))
        return FAULTS[self.at].reply(self.tool, self.key, command)

    def answer(self, request: Json) -> Iterable[bytes] | Refusal:
        # Titles are asked for with no tools. This server enforces no schema.
        is_turn = request.get("tools") or request.get("response_format") or "[TOOL CALL]" in json.dumps(request)
        reply = self.reply(request) if is_turn else Reply("A title")
        return Refusal(400, {"error": {"message": reply.error}}) if reply.error else self.write(reply)

    def session(self, url: str) -> None:
        command, env = self.setup(url, self.project)
        home = self.project.with_name("home")
        home.mkdir(exist_ok=True)
        subprocess.run(
            [*command, "Do the scripted task."],
            cwd=self.project,
            env=env | {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )


def play(agent: str, is_direct: bool) -> list[bool]:
    with ExitStack() as stack:
        project = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve() / "project"
        project.mkdir()
        column = Column(agent, is_direct, project)
        upstream = stack.enter_context(Upstream(column.answer))
        # By `serve`, so that the agent is known by its header fields alone.
        url = upstream.url("anthropic") if is_direct else stack.enter_context(gateway(upstream.url())).url
        while column.at < len(FAULTS):
            column.session(url)
            assert column.repeats or column.at == len(FAULTS), f"{agent} never asked the model"
            column.at, column.repeats = min(column.at + 1, len(FAULTS)), 0
        return [column.is_overcome(at) for at in range(len(FAULTS))]


def check_late_tool() -> None:
    replies = [native(LATE_TOOL, {}), Reply("That is all.")]
    with (
        tempfile.TemporaryDirectory() as root,
        Upstream(lambda _: as_chat(replies.pop(0))) as upstream,
        gateway(upstream.url()) as running,
    ):
        Path(root, "project").mkdir()
        Column("claude", False, Path(root, "project")).session(running.url)
        first, second = upstream.requests
        assert LATE_TOOL not in [tool["function"]["name"] for tool in first["tools"]]
        results = [message["content"] for message in second["messages"] if message["role"] == "tool"]
        assert len(results) == 1 and not results[0].startswith("Error"), (results, running.log())


def main(agents: list[str]) -> None:
    paths = [(agent, is_direct) for agent in agents for is_direct in (True, False)]
    with ThreadPoolExecutor(3) as pool:
        columns = dict(zip(paths, pool.map(lambda path: play(*path), paths), strict=True))
    print("| fault |", *(f"{agent}, {'direct' if is_direct else 'toolgate'} |" for agent, is_direct in paths))
    for at, fault in enumerate(FAULTS):
        print(f"| {fault.name} |", *("goes on |" if column[at] else "stops |" for column in columns.values()))
    for agent in agents:
        assert any(columns[agent, True]), f"{agent} did nothing with no gateway, so there is nothing to compare"
        for fault, goes_on in zip(FAULTS, columns[agent, False], strict=True):
            may_stop = agent in UNKNOWN_CLIENTS and fault.name == CUT_CALL
            assert goes_on or may_stop, f"{fault.name} stopped {agent} through toolgate"
    if "claude" in agents:
        check_late_tool()


if __name__ == "__main__":
    main(sys.argv[1:])
