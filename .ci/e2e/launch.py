"""Checks `launch` as a process and `doctor` as a command. A shell script stands in for the agent."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from support import (
    CONTEXT_WINDOW,
    MODEL,
    Json,
    Upstream,
    answer,
    binary,
    configured_gateway,
    free_port,
    is_healthy,
    wait_until,
)


def reply(request: Json) -> Iterator[bytes]:
    return (
        answer("openai", "Hello.")
        if request.get("max_tokens") == 9
        else answer("openai", calls=[("Bash", {"command": "ls"})])
    )


class Commands(unittest.TestCase):
    def setUp(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.home, self.temp, self.programs = root / "home", root / "temp", root / "bin"
        for folder in (self.home, self.temp, self.programs):
            folder.mkdir()
        upstream = self.enterContext(Upstream(reply))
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

    def test_the_agent_gets_the_recipe_but_not_the_upstreams_key_and_only_the_log_is_left(self) -> None:
        self.install("claude", 'env; printf "<%s>" "$@"')
        done = self.run_command(binary(), "launch", "claude", "--", "-p", "two words")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn(f"ANTHROPIC_MODEL={MODEL}\n", done.stdout)
        self.assertIn(f"CLAUDE_CODE_MAX_CONTEXT_TOKENS={CONTEXT_WINDOW}\n", done.stdout)
        self.assertTrue(done.stdout.endswith("<-p><two words>"), done.stdout)
        self.assertNotIn("the-upstream-key", done.stdout + done.stderr)
        self.assertEqual([path.suffix for path in self.home.rglob("*") if path.is_file()], [".log"])
        self.assertEqual(list(self.temp.iterdir()), [])

    def test_a_failed_agent_gives_its_status_and_the_log_is_kept(self) -> None:
        self.install("codex", "exit 7")
        done = self.run_command(binary(), "launch", "codex")
        (log,) = self.home.rglob("*.log")
        self.assertEqual(done.returncode, 7)
        self.assertIn(f"the gateway's log is in ~/{log.relative_to(self.home)}", done.stderr)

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
        model, key, settings = done.stdout.split("|")
        self.assertEqual((model, key), (name, "mine"))
        self.assertEqual(json.loads(settings), {"model": {"generationConfig": {"contextWindowSize": 50000}}})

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

    def configure(self, more: str = "") -> str:
        """Takes the flags' upstream for a config file's, and gives the file's text."""
        del self.env["UPSTREAM_API_KEY"]
        config = f"""version = 1
            upstreams.box = {{ url = "{self.env.pop("UPSTREAM_URL")}", key_env = "BOX_KEY" }}
            upstreams.gone.url = "http://127.0.0.1:{free_port()}"
            keys.me.key = "my-own-key"
            routes = [{{ match = "claude-haiku*", use = "box/small" }}, {{ match = "*", use = ["box/main"{more}] }}]"""
        (self.home / "toolgate.toml").write_text(config)
        self.env |= {"BOX_KEY": "the-upstream-key", "TOOLGATE_CONFIG": str(self.home / "toolgate.toml")}
        return config

    def test_the_tiers_follow_the_routes_or_the_flags(self) -> None:
        self.configure(', "gone"')
        self.install("claude", "echo $ANTHROPIC_MODEL $ANTHROPIC_DEFAULT_HAIKU_MODEL $BOX_KEY")
        self.assertEqual(self.run_command(binary(), "launch", "claude").stdout, "main claude-haiku\n")
        done = self.run_command(binary(), "launch", "claude", "--model", "a", "--background-model", "b")
        self.assertEqual(done.stdout, "a b\n")

    def test_any_program_reaches_the_model_through_its_own_gateway_or_a_running_one(self) -> None:
        sdks = """if True:
            import os, anthropic, openai
            messages = [{"role": "user", "content": "Hi"}]
            asked = {"model": os.environ["OPENAI_MODEL"], "messages": messages, "max_tokens": 9}
            for reply in anthropic.Anthropic().messages.with_raw_response.create(**asked), \\
                    openai.OpenAI().chat.completions.with_raw_response.create(**asked):
                print(reply.headers["x-toolgate-answered-by"])"""
        config, expected = self.configure(), "box/main; reason=first_choice\n" * 2
        done = self.run_command(binary(), "launch", "--", sys.executable, "-c", sdks)
        self.assertEqual(done.stdout, expected, done.stderr)
        with configured_gateway(config, {"BOX_KEY": "k"}) as running:
            command = [binary(), "launch", "--gateway", running.url, "--", sys.executable, "-c", sdks]
            self.assertIn("set TOOLGATE_API_KEY", self.run_command(*command).stderr)
            self.env["TOOLGATE_API_KEY"] = "my-own-key"
            self.assertEqual(self.run_command(*command).stdout, expected)
        self.assertIn("no gateway answers", self.run_command(*command).stderr)

    def test_the_doctor_checks_every_target(self) -> None:
        self.configure(', "gone/spare"')
        done = self.run_command(binary(), "doctor")
        self.assertEqual((done.returncode, done.stdout.count("it works as it is")), (1, 2), done.stdout)
        self.assertIn("no test call got through to gone/spare", done.stderr)

    def test_a_saved_map_that_the_flag_overrides_is_told_of_on_the_terminal(self) -> None:
        self.install("claude", "true")
        (self.home / "settings.json").write_text('{"version": 1, "modelMap": "*=saved"}')
        done = self.run_command(binary(), "launch", "claude", "--model-map", "*=typed", "--data-dir", str(self.home))
        self.assertIn('is NOT in force, since --model-map overrides it: "*=saved"', done.stderr)


if __name__ == "__main__":
    unittest.main()
