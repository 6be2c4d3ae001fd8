"""Checks `launch` as a process and `doctor` as a command. A shell script stands in for the agent."""

import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import CONTEXT_WINDOW, MODEL, Upstream, answer, binary, free_port, is_healthy, wait_until


class Commands(unittest.TestCase):
    def setUp(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.home, self.temp, self.programs = root / "home", root / "temp", root / "bin"
        for folder in (self.home, self.temp, self.programs):
            folder.mkdir()
        upstream = self.enterContext(Upstream(lambda _: answer("openai", calls=[("Bash", {"command": "ls"})])))
        self.env = {
            "PATH": os.pathsep.join([str(self.programs), os.defpath]),
            "HOME": str(self.home),
            "TMPDIR": str(self.temp),
            "UPSTREAM_URL": upstream.url(),
            "UPSTREAM_API_KEY": "the-upstream-key",
        }

    def install(self, name: str, script: str) -> None:
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def run_command(self, *command: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60, check=False)

    def test_the_agent_gets_the_recipe_but_not_the_upstreams_key_and_nothing_is_left(self) -> None:
        self.install("claude", 'env; printf "<%s>" "$@"')
        done = self.run_command(binary(), "launch", "claude", "--", "-p", "two words")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(f"ANTHROPIC_MODEL={MODEL}\n", done.stdout)
        self.assertIn(f"CLAUDE_CODE_MAX_CONTEXT_TOKENS={CONTEXT_WINDOW}\n", done.stdout)
        self.assertTrue(done.stdout.endswith("<-p><two words>"), done.stdout)
        self.assertNotIn("the-upstream-key", done.stdout + done.stderr)
        self.assertEqual([*self.home.iterdir(), *self.temp.iterdir()], [])

    def test_a_failed_agent_gives_its_status_and_the_log_is_kept(self) -> None:
        self.install("codex", "exit 7")
        done = self.run_command(binary(), "launch", "codex")
        (log,) = self.temp.iterdir()
        self.assertEqual(done.returncode, 7)
        self.assertIn(f"the gateway's log is in {log}", done.stderr)

    def test_a_signal_reaches_the_agent_while_the_gateway_stays_up(self) -> None:
        url, interrupted = self.home / "url", self.home / "interrupted"
        self.install(
            "claude",
            f"trap 'touch {interrupted}' INT; echo $ANTHROPIC_BASE_URL > {url}.new; mv {url}.new {url}\n"
            "while sleep 0.1; do :; done",
        )
        command = [binary(), "launch", "claude"]
        with subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(url.exists, "the agent")
                process.send_signal(signal.SIGINT)
                wait_until(interrupted.exists, "the agent's handler")
                self.assertTrue(is_healthy(url.read_text().strip()))
            finally:
                process.terminate()
        self.assertEqual(process.returncode, 128 + signal.SIGTERM)

    def test_a_printed_recipe_runs_in_a_shell(self) -> None:
        self.install("qwen", 'printf "%s|%s|" "$OPENAI_MODEL" "$OPENAI_API_KEY"; cat "$QWEN_CODE_SYSTEM_DEFAULTS_PATH"')
        name = "it's $(odd)"
        flags = ["--model", name, "--api-key", "not-shown", "--context-window", "50000"]
        recipe = self.run_command(binary(), "launch", "qwen", "--print", *flags).stdout
        self.assertNotIn("not-shown", recipe)
        done = self.run_command("sh", "-c", f"TOOLGATE_API_KEY=mine\n{recipe}")
        self.assertEqual(done.stdout, f'{name}|mine|{{"model":{{"generationConfig":{{"contextWindowSize":50000}}}}}}')

    def test_a_missing_agent_is_named_with_its_package(self) -> None:
        self.env["PATH"] = str(self.programs)
        done = self.run_command(binary(), "launch", "opencode")
        self.assertEqual(done.returncode, 1)
        self.assertIn("npm install -g opencode-ai", done.stderr)

    def test_no_agent_starts_and_the_doctor_fails_when_the_upstream_is_down(self) -> None:
        self.install("claude", "echo started")
        self.env["UPSTREAM_URL"] = f"http://127.0.0.1:{free_port()}/v1"
        for command in (["launch", "claude"], ["doctor"]):
            done = self.run_command(binary(), *command)
            self.assertEqual(done.returncode, 1)
            self.assertIn(self.env["UPSTREAM_URL"], done.stdout + done.stderr)
            self.assertNotIn("started", done.stdout)

    def test_the_doctors_command_works(self) -> None:
        self.install("claude", "echo $ANTHROPIC_MODEL")
        done = self.run_command(binary(), "doctor")
        self.assertEqual(done.returncode, 0, done.stdout)
        advice = done.stdout.splitlines()[-1].split()
        self.assertEqual(self.run_command(binary(), *advice[1:]).stdout, f"{MODEL}\n")


if __name__ == "__main__":
    unittest.main()
