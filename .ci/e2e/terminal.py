"""Reads the screens of the real Claude Code and Codex, under tmux, while a scripted model writes a long call.

The first call is invalid and the second is valid. Both must show progress, only the second may run, and
the agent must store nothing of the progress. Name the agents to run: `python terminal.py Claude Codex`.
"""

import json
import os
import re
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import ClassVar

from support import MODEL, Json, Upstream, answer, binary, delta, wait_until

SENTENCE = "I will write the long file."
LAST_WORDS = "The long file is written."
# The first attempt stops at 4 KB, and the second at 8 KB.
FILLERS = ["x" * 4000, "y" * 8000]


class Base(unittest.TestCase):
    command: ClassVar[list[str]]
    tool: ClassVar[str]
    # Patterns for the status row while each attempt waits.
    statuses: ClassVar[list[str]]
    # Where the agent stores its sessions, and what they would hold if it stored the progress.
    sessions: ClassVar[str]
    trace: ClassVar[str]

    def setUp(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        self.home, self.project, self.socket = root / "home", root / "project", root / "tmux"
        self.home.mkdir()
        self.project.mkdir()
        self.may_end = [threading.Event() for _ in FILLERS]
        self.rounds = 0

    def skip_first_run_questions(self) -> None:
        raise NotImplementedError

    def arguments(self, content: str) -> Json:
        """Those of a call that writes `content` to long.txt. The first key is a required one."""
        raise NotImplementedError

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-f", os.devnull, "-S", str(self.socket), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        try:
            wait_until(condition, what)
        except TimeoutError:
            self.fail(f"never saw {what}:\n{self.tmux('capture-pane', '-p')}")

    def wait_for_screen(self, pattern: str) -> None:
        self.wait_for(lambda: re.search(pattern, self.tmux("capture-pane", "-p")), pattern)

    def stored(self) -> str:
        return "".join(path.read_text() for path in (self.home / self.sessions).rglob("*.jsonl"))

    def script(self, request: Json) -> Iterable[bytes]:
        # A title is asked for without the agent's usual tools.
        if all(tool["function"]["name"] != self.tool for tool in request.get("tools", [])):
            return answer("openai", "A title")
        self.rounds += 1
        return self.attempt(self.rounds - 1) if self.rounds <= len(FILLERS) else answer("openai", LAST_WORDS)

    def attempt(self, number: int) -> Iterator[bytes]:
        arguments = json.dumps(self.arguments(FILLERS[number]))
        if number == 0:
            arguments = arguments.replace('{"', '{"wrong_', 1)
        yield delta({"content": SENTENCE})
        function = {"name": self.tool, "arguments": arguments[:-2]}
        yield delta({"tool_calls": [{"index": 0, "id": f"call_{number}", "function": function}]})
        self.may_end[number].wait()
        yield delta({"tool_calls": [{"index": 0, "function": {"arguments": arguments[-2:]}}]}, "tool_calls")
        yield b"data: [DONE]\n\n"

    def test_a_long_call_shows_progress_that_is_not_stored(self) -> None:
        self.skip_first_run_questions()
        upstream = self.enterContext(Upstream(self.script))
        for event in self.may_end:
            self.addCleanup(event.set)
        self.addCleanup(self.tmux, "kill-server")
        agent, *flags = self.command
        env = [f"PATH={os.environ['PATH']}", f"HOME={self.home}", "TERM=xterm-256color", "LANG=C.UTF-8"]
        launch = [binary(), "launch", agent, "--upstream", upstream.url(), "--model", MODEL, "--", *flags, "Go."]
        self.tmux("new-session", "-d", "-x", "120", "-y", "50", "-c", str(self.project), "env", "-i", *env, *launch)

        for status, may_end in zip(self.statuses, self.may_end, strict=True):
            self.wait_for_screen(f"(?s){SENTENCE}.*{status}")
            self.assertEqual(list(self.project.glob("*.txt")), [])
            may_end.set()
        self.wait_for_screen(LAST_WORDS)
        self.assertEqual((self.project / "long.txt").read_text(), FILLERS[1])
        self.wait_for(lambda: LAST_WORDS in self.stored(), "the stored session")
        self.assertNotIn(self.trace, self.stored())
        self.assertNotIn(FILLERS[0], self.stored())


class Claude(Base):
    command: ClassVar = ["claude", "--permission-mode", "acceptEdits"]
    tool = "Write"
    # The counter goes on through the retry.
    statuses: ClassVar = [r"↓ 1(\.0)?k tokens", r"↓ 3(\.[01])?k tokens"]
    sessions = ".claude/projects"
    trace = '"type":"thinking"'

    def skip_first_run_questions(self) -> None:
        projects = {str(self.project): {"hasTrustDialogAccepted": True}}
        (self.home / ".claude.json").write_text(json.dumps({"hasCompletedOnboarding": True, "projects": projects}))

    def arguments(self, content: str) -> Json:
        return {"file_path": str(self.project / "long.txt"), "content": content}


class Codex(Base):
    # Its sandbox needs kernel features that containers often lack, and the command is this script's own.
    command: ClassVar = ["codex", "--sandbox", "danger-full-access"]
    tool = "exec_command"
    statuses: ClassVar = [rf"Writing a call to exec_command: {size}\.0 KB" for size in (4, 8)]
    sessions = ".codex/sessions"
    trace = "Writing a call"

    def skip_first_run_questions(self) -> None:
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(f"""check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, apps = false }}
            projects."{self.project}".trust_level = "trusted"
        """)

    def arguments(self, content: str) -> Json:
        return {"cmd": f"printf > long.txt {content}"}


# It names no agent, so unittest must not find it.
del Base

if __name__ == "__main__":
    unittest.main()
