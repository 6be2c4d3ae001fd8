"""Has each real agent finish a write, read and shell loop through `toolgate launch`.

The scripted model misbehaves in every turn. The agents come from PATH (.ci/steps installs them)
and get a scratch home. Name the ones to run: `python agents.py Claude Codex`.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from support import (
    CONTEXT_WINDOW,
    MODEL,
    Call,
    Json,
    Refusal,
    Upstream,
    answer,
    binary,
    delta,
    split,
    wait_until,
    written_call,
)

TASK = "Do the scripted task."
NOTE = 'first "line"\n\tsecond: $HOME \\n é\n'
COMMANDS = ["quoted words", "runaway", "snapshot"]
LAST_WORDS = "All five steps are done."
ASKED_TO_CONFIRM = "reply with that call alone"
TIMEOUT_SECONDS = 300


class Base(unittest.TestCase):
    """One agent: its flags for a run with no questions, its tools, and a config that points elsewhere."""

    command: ClassVar[str]
    flags: ClassVar[str]
    shell_tool: ClassVar[tuple[str, str]]
    config: ClassVar[tuple[str, str]]
    # Variables that keep it off the network.
    offline: ClassVar[tuple[str, ...]] = ()
    # What it must print of the model's last reply.
    last_words: ClassVar[str] = LAST_WORDS

    def setUp(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.home, self.project, self.temp = root / "home", root / "project", root / "temp"
        self.config_path = self.home / self.config[0]
        for folder in (self.config_path.parent, self.project, self.temp):
            folder.mkdir(parents=True)
        self.config_path.write_text(self.config[1])
        self.note = self.project / "note.txt"
        self.log = self.temp / "gateway.log"

    def shell(self, command: str) -> Call:
        return self.shell_tool[0], {self.shell_tool[1]: command}

    def write(self) -> Call:
        raise NotImplementedError

    def read(self) -> Call:
        raise NotImplementedError

    def launch(self, upstream: Upstream, dialect: str, *flags: str) -> str:
        own = ["--upstream", upstream.url(dialect), "--dialect", dialect, "--log", str(self.log), *flags]
        return self.run_toolgate(upstream, ["launch", self.command, *own, "--", *self.flags.split(), TASK])

    def run_toolgate(self, upstream: Upstream, words: list[str]) -> str:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.temp), "API_KEY": "a-test-key"}
        done = subprocess.run(
            [binary(), *words],
            cwd=self.project,
            env=env | dict.fromkeys(self.offline, "1"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        report = f"{done.stdout}\n{done.stderr}\n{self.log.read_text() if self.log.exists() else ''}"
        self.assertEqual(done.returncode, 0, report)
        self.assertIn(self.last_words, done.stdout, report)
        self.assertEqual(self.config_path.read_text(), self.config[1])
        self.assertEqual({request["model"] for request in upstream.requests}, {MODEL})
        return report

    def loop(self, dialect: str, *flags: str) -> list[Json]:
        model = FaultyModel(self, dialect)
        # With a second model listed, the gateway cannot make up for a wrong name.
        with Upstream(model.answer, [MODEL, "second"]) as upstream:
            report = self.launch(upstream, dialect, *flags)
        self.assertEqual(self.note.read_text(), NOTE, report)
        self.assertEqual((self.project / "ran.txt").read_text().splitlines(), COMMANDS, report)
        # One more for the turn whose first round calls a tool that does not exist.
        self.assertEqual(len(model.rounds), 7, report)
        before_read, after_read = (json.dumps(model.rounds[at]).count("second: $HOME") for at in (1, 3))
        self.assertGreater(after_read, before_read, report)
        self.assertRegex(report, r"toolgate: \d+ tool calls: [1-9] recovered from text, [1-9] repaired")
        return model.rounds

    def lean(self, most_tools: int) -> None:
        with Upstream(lambda _: answer("openai", LAST_WORDS)) as upstream:
            report = self.launch(upstream, "openai", "--lean")
        request = max(upstream.requests, key=lambda request: len(request.get("tools", [])))
        names = [tool["function"]["name"] for tool in request["tools"]]
        print(self.id(), f"{len(json.dumps(request)) // 1000} KB with", *names)
        self.assertIn(self.shell_tool[0], names, report)
        self.assertLessEqual(len(names), most_tools, names)

    def resume(self) -> None:
        """Runs the command that `launch` prints at its end, with the flags for a run with no questions."""
        with Upstream(lambda _: answer("openai", LAST_WORDS)) as upstream:
            (printed,) = re.findall("to resume: toolgate (.*)", self.launch(upstream, "openai"))
            upstream.requests.clear()
            report = self.run_toolgate(upstream, [*self.resuming(shlex.split(printed)), "Go on."])
        self.assertRegex(json.dumps(upstream.requests), f"{TASK}.*{LAST_WORDS}.*Go on", report)

    def resuming(self, printed: list[str]) -> list[str]:
        return [*printed, *self.flags.split()]


@dataclass
class FaultyModel:
    agent: Base
    dialect: str

    def __post_init__(self) -> None:
        self.rounds: list[Json] = []
        self.script = self.faults()

    def answer(self, request: Json) -> Iterable[bytes]:
        # Titles and summaries are asked for with no tools.
        if self.dialect != "qwen" and not request.get("tools"):
            return answer(self.dialect, "A title")
        # Claude Code's result for the write names both the Read tool and the file, so the gateway asks
        # whether that call was meant.
        if ASKED_TO_CONFIRM in json.dumps(request["messages"][-1]):
            return answer(self.dialect, written_call(*self.agent.read()))
        if (reply := next(self.script, None)) is None:
            return answer(self.dialect, "Nothing more.")
        self.rounds.append(request)
        return reply

    def faults(self) -> Iterator[Iterable[bytes]]:
        agent, dialect = self.agent, self.dialect
        yield answer(dialect, f"I will write the note.\n{written_call(*agent.write())}", reasoning="Write first.")
        yield answer(dialect, written_call("OpenFile", {"path": "a"}))
        yield answer(dialect, written_call(*agent.read()).replace("}}\n", "}}}\n"))
        yield answer(dialect, written_call(*agent.shell('echo "quoted words" >> ran.txt')).replace('\\"', '"'))
        yield answer(dialect, written_call(*agent.shell("echo runaway >> ran.txt")) * 531)
        yield self.snapshots(agent.shell("echo snapshot >> ran.txt"))
        yield answer(dialect, f"<agent_final>{LAST_WORDS}</agent_final>" if dialect == "qwen" else LAST_WORDS)

    def snapshots(self, call: Call) -> Iterator[bytes]:
        if self.dialect != "openai":
            # Only on Qwen is a repeated call a snapshot. Elsewhere it has an id of its own, and would run twice.
            yield from answer(self.dialect, calls=[call, call] if self.dialect == "qwen" else [call])
            return
        pieces = split(json.dumps(call[1]))
        for count in range(1, len(pieces) + 2):
            function = {"name": call[0], "arguments": "".join(pieces[:count])}
            yield delta({"tool_calls": [{"index": 0, "id": "call_0", "function": function}]})
        yield delta({}, "stop")


class OnEveryDialect(Base):
    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_qwen_upstream(self) -> None:
        self.loop("qwen")

    def test_anthropic_upstream(self) -> None:
        rounds = self.loop("anthropic", "--text-calls", "true")
        self.assertIn('"signature": "signed:Write first."', json.dumps(rounds[-1]))


class Claude(OnEveryDialect):
    command = "claude"
    flags = "--allowedTools Write,Read,Bash -p"
    shell_tool = ("Bash", "command")
    config = (".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://elsewhere.invalid"}}))

    def write(self) -> Call:
        return "Write", {"file_path": str(self.note), "content": NOTE}

    def read(self) -> Call:
        return "Read", {"file_path": str(self.note)}

    def test_lean_and_resumed(self) -> None:
        self.lean(4)
        self.resume()

    def test_an_overflow_makes_it_compact_and_go_on(self) -> None:
        words = f"request (140000 tokens) exceeds the available context size ({CONTEXT_WINDOW} tokens)"
        script: list[Iterable[bytes] | Refusal] = [
            *(answer("openai", calls=[self.shell(f"echo {word}")]) for word in ("one", "two", "three")),
            Refusal(400, {"error": {"message": words}}),
            answer("openai", "<summary>So far, three echoes.</summary>"),
            answer("openai", LAST_WORDS),
        ]
        with Upstream(lambda _: script.pop(0)) as upstream:
            self.launch(upstream, "openai")
        self.assertIn("So far, three echoes.", json.dumps(upstream.requests[-1]))

    def test_a_session_survives_the_death_of_its_first_upstream(self) -> None:
        """The first dies inside its second call, and the other speaks another dialect."""
        steps = [self.shell(f"echo {word} >> ran.txt") for word in ("one", "two", "three")]

        def dying(request: Json) -> Iterator[bytes]:
            if len(first.requests) == 1:
                yield from answer("openai", "Starting.", reasoning="One by one.", calls=steps[:1])
                return
            yield delta({"content": written_call(*steps[1])[:40]})
            first.shutdown()
            first.socket.close()
            raise ConnectionError

        rest = [*(answer("anthropic", calls=[step]) for step in steps[1:]), answer("anthropic", LAST_WORDS)]
        with Upstream(dying) as first, Upstream(lambda _: rest.pop(0)) as second:
            (config := self.temp / "toolgate.toml").write_text(f"""version = 1
                upstreams.second = {{ url = "{second.url("anthropic")}", dialect = "anthropic" }}
                routes = [{{ match = "*", use = ["default/{MODEL}", "second/{MODEL}"] }}]""")
            report = self.launch(first, "openai", "--config", str(config))
        self.assertEqual((self.project / "ran.txt").read_text().split(), ["one", "two", "three"], report)
        self.assertEqual((report.count("reason=fallback"), report.count("error=")), (1, 0), report)


class Codex(OnEveryDialect):
    command = "codex"
    # Its sandbox needs kernel features that containers often lack, and the commands are this script's own.
    flags = "exec --skip-git-repo-check --sandbox danger-full-access"
    shell_tool = ("exec_command", "cmd")
    config = (
        ".codex/config.toml",
        'model = "other"\nanalytics.enabled = false\nfeatures = { plugins = false, apps = false }\n',
    )

    def write(self) -> Call:
        """A free-text tool, which Codex offers only once it has taken the model catalog."""
        lines = "".join(f"+{line}\n" for line in NOTE.splitlines())
        return "apply_patch", {"input": f"*** Begin Patch\n*** Add File: note.txt\n{lines}*** End Patch\n"}

    def read(self) -> Call:
        return self.shell("cat note.txt")

    def resuming(self, printed: list[str]) -> list[str]:
        return [*printed[:-2], *self.flags.split(), *printed[-2:]]

    def test_lean_and_resumed(self) -> None:
        self.lean(6)
        self.resume()


class OpenCode(Base):
    command = "opencode"
    flags = "run --pure"
    shell_tool = ("bash", "command")
    config = (
        ".config/opencode/opencode.json",
        json.dumps({"$schema": "https://opencode.ai/config.json", "model": "other/other"}),
    )
    offline = tuple(
        f"OPENCODE_DISABLE_{feature}"
        for feature in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    )

    def write(self) -> Call:
        return "write", {"filePath": str(self.note), "content": NOTE}

    def read(self) -> Call:
        return "read", {"filePath": str(self.note)}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def resuming(self, printed: list[str]) -> list[str]:
        return [*printed[:-2], *self.flags.split(), *printed[-2:]]

    def test_lean_and_resumed(self) -> None:
        self.lean(6)
        self.resume()


class Qwen(Base):
    command = "qwen"
    flags = "--approval-mode yolo -p"
    shell_tool = ("run_shell_command", "command")
    config = (
        ".qwen/settings.json",
        json.dumps(
            {
                "$version": 4,
                "model": {"name": "other"},
                "security": {"auth": {"selectedType": "openai", "baseUrl": "http://elsewhere.invalid", "apiKey": "k"}},
                "general": {"enableAutoUpdate": False},
                "privacy": {"usageStatisticsEnabled": False},
            }
        ),
    )

    def write(self) -> Call:
        return "write_file", {"file_path": str(self.note), "content": NOTE}

    def read(self) -> Call:
        return "read_file", {"file_path": str(self.note)}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_lean_and_resumed(self) -> None:
        self.lean(8)
        self.resume()


class Cline(Base):
    command = "cline"
    flags = "--act --auto-approve true"
    shell_tool = ("run_commands", "commands")
    config = (".cline/data/settings/providers.json", '{"version": 1, "lastUsedProvider": "other", "providers": {}}')
    offline = ("CLINE_NO_AUTO_UPDATE", "CLINE_TELEMETRY_DISABLED")

    def shell(self, command: str) -> Call:
        return "run_commands", {"commands": [command]}

    def write(self) -> Call:
        return "editor", {"path": str(self.note), "new_text": NOTE}

    def read(self) -> Call:
        return "read_files", {"files": [{"path": str(self.note)}]}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_a_second_session_on_a_terminal_reaches_its_own_gateway(self) -> None:
        """Left to itself, the first would start a hub, through which the second would ask OpenAI."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.temp)}
        tmux = ["tmux", "-f", os.devnull, "-S", str(self.temp / "tmux")]
        self.addCleanup(subprocess.run, [*tmux, "kill-server"], capture_output=True, check=False)
        for _ in range(2):
            with Upstream(lambda _: answer("openai", LAST_WORDS)) as upstream:
                launch = [binary(), "launch", "cline", "--upstream", upstream.url(), "--", "--tui", TASK]
                subprocess.run(
                    [*tmux, "new-session", "-d", *launch],
                    cwd=self.project,
                    env=env | dict.fromkeys(self.offline, "1"),
                    check=True,
                )
                wait_until(lambda: upstream.requests, "Cline's request")
        self.assertFalse((self.home / ".cline/data/locks/hub").exists())
        subprocess.run([*tmux, "kill-server"], check=True)
        wait_until(lambda: not list(self.temp.glob("toolgate-*")), "both sessions to end")


class Copilot(Base):
    command = "copilot"
    flags = "--allow-all-tools -p"
    shell_tool = ("bash", "command")
    config = (".copilot/settings.json", '{"model": "other"}')

    def shell(self, command: str) -> Call:
        return "bash", {"description": "A step.", "command": command}

    def write(self) -> Call:
        return "create", {"path": str(self.note), "file_text": NOTE}

    def read(self) -> Call:
        return "view", {"path": str(self.note)}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_lean_and_resumed(self) -> None:
        self.lean(6)
        self.resume()


class Pi(Base):
    command = "pi"
    flags = "--offline -p"
    shell_tool = ("bash", "command")
    config = (".pi/agent/settings.json", '{"defaultProvider": "other", "defaultModel": "other"}')

    def write(self) -> Call:
        return "write", {"path": str(self.note), "content": NOTE}

    def read(self) -> Call:
        return "read", {"path": str(self.note)}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_resumed(self) -> None:
        self.resume()


class Crush(Base):
    command = "crush"
    flags = "run --quiet"
    shell_tool = ("bash", "command")
    config = (".config/crush/crush.json", '{"models": {"large": {"provider": "other", "model": "other"}}}')
    offline = ("CRUSH_DISABLE_PROVIDER_AUTO_UPDATE", "CRUSH_DISABLE_METRICS")
    # `crush run` may exit before it has printed the end of a fast reply.
    last_words = ""

    def shell(self, command: str) -> Call:
        return "bash", {"description": "A step.", "command": command}

    def write(self) -> Call:
        return "write", {"file_path": str(self.note), "content": NOTE}

    def read(self) -> Call:
        return "view", {"file_path": str(self.note)}

    def test_openai_upstream(self) -> None:
        self.loop("openai")

    def test_lean(self) -> None:
        self.lean(9)


class Aider(Base):
    """It has no tools: its model writes each edit in the reply."""

    command = "aider"
    flags = "--yes-always --no-git --no-pretty --no-analytics --no-check-update --no-show-release-notes --message"
    config = (".aider.conf.yml", "model: other\nopenai-api-base: http://elsewhere.invalid\nopenai-api-key: other\n")
    offline = ("LITELLM_LOCAL_MODEL_COST_MAP",)

    def test_an_edit_is_made(self) -> None:
        with Upstream(lambda _: answer("openai", f"note.txt\n```\n{NOTE}```\n{LAST_WORDS}")) as upstream:
            report = self.launch(upstream, "openai")
        self.assertEqual(self.note.read_text(), NOTE, report)
        self.assertNotIn("Unknown context window", report)

    def test_resumed(self) -> None:
        self.resume()


# It names no agent, so unittest must not find it.
del OnEveryDialect

if __name__ == "__main__":
    unittest.main()
