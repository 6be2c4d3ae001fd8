"""Finds mocks on the usual ports, and picks a model on a terminal. A shell script stands in for the agent."""

import json
import os
import pty
import re
import select
import socket
import subprocess
import termios
import threading
import unittest
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from newcomer import Newcomer
from support import PATIENCE_SECONDS, Upstream, answer, binary, fetch, free_port, server, wait_until

MODELS = ["llava:7b", "qwen3-coder:30b", "small:3b"]
PRINT_MODEL = ["--", "sh", "-c", "echo got $OPENAI_MODEL $TOOLGATE_CONTEXT_WINDOW."]
DOWN, ENTER, CONTROL_C, ESCAPE = b"\x1b[B", b"\r", b"\x03", b"\x1b"
SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def page(port: int, body: str) -> Iterator[list[str]]:
    """Answers every GET with `body`, and collects the header fields that it was sent."""
    seen: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

        def do_GET(self) -> None:
            seen.append(str(self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        yield seen
        running.shutdown()


def models(port: int) -> Upstream:
    return Upstream(lambda _: answer("openai", calls=[("Bash", {"command": "ls"})]), MODELS, port)


class Search(Newcomer):
    def test_with_no_server_each_command_says_where_it_looked(self) -> None:
        for command in (["serve"], ["doctor"], ["eval"], ["launch", *PRINT_MODEL]):
            said = self.toolgate(*command, status=1)
            self.assertRegex(said, r"(?s):11434 .*:8080 .*:1234 .*:8000 .*:30000 .*--upstream")

    def test_a_web_app_another_toolgate_and_a_silent_port_are_passed_over(self) -> None:
        with models(30000) as real, page(8080, "<html>"), socket.create_server(("127.0.0.1", 1234)):
            other = [binary(), "serve", "--upstream", real.url(), "--listen", "8000"]
            with server(other, 8000):
                said = self.toolgate("launch", *PRINT_MODEL)
        self.assertIn("found a model server at http://127.0.0.1:30000", said)
        self.assertNotIn("also found", said)
        self.assertIn("chose qwen3-coder:30b", said)
        self.assertIn("got qwen3-coder:30b 131072.", said)

    def test_a_key_goes_only_to_a_server_that_is_named(self) -> None:
        self.env |= {"UPSTREAM_API_KEY": "a-secret", "TOOLGATE_UPSTREAM_HEADERS": "x-team: a-secret"}
        with page(8080, json.dumps({"data": [{"id": "m", "object": "model"}]})) as seen:
            self.assertIn("UPSTREAM_API_KEY is not used", self.toolgate("launch", *PRINT_MODEL))
            self.assertGreater(len(seen), 1)
            self.assertNotIn("a-secret", "".join(seen))
            self.toolgate("launch", "--upstream", "localhost:8080", *PRINT_MODEL)
            self.assertEqual(seen[-1].count("a-secret"), 2)

    def test_serve_and_doctor_follow_ollama_host(self) -> None:
        with models(0) as upstream, models(8080):
            self.env["OLLAMA_HOST"] = f"0.0.0.0:{upstream.server_port}"
            found = f"found a model server at http://127.0.0.1:{upstream.server_port}"
            self.assertIn(found, self.toolgate("doctor"))
            port = free_port()
            with server([binary(), "serve", "--listen", str(port)], port, self.env) as running:
                self.assertIn(b"llava", fetch(f"{running.url}/v1/models")[1])
                self.assertIn(found, running.log())

    def test_a_config_file_with_only_a_recipe_still_finds_the_server(self) -> None:
        recipe = """version = 1
            [agents.mine]
            command = "cat"
            args = ["{files}/settings.yml"]
            files."settings.yml" = 'got "{model}" {window}'"""
        (self.home / "toolgate.toml").write_text(recipe)
        with models(8080):
            said = self.toolgate("launch", "mine", "--config", "toolgate.toml")
        self.assertIn('got "qwen3-coder:30b" 131072', said)


class Picker(Newcomer):
    def setUp(self) -> None:
        super().setUp()
        self.upstream = self.enterContext(models(8080))

    def on_terminal(self, *flags: str, keys: bytes = b"") -> str:
        """Runs `launch` on a terminal of its own, and types `keys` once the picker has listed the models."""
        ours, theirs = pty.openpty()
        command = [binary(), "launch", *flags, *PRINT_MODEL]
        shown = b""
        with subprocess.Popen(command, env=self.env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            # Reading fails once the process has closed its side.
            with suppress(OSError):
                while select.select([ours], [], [], PATIENCE_SECONDS)[0]:
                    shown += os.read(ours, 4096)
                    if keys and b"small:3b" in shown:
                        wait_until(lambda: not termios.tcgetattr(ours)[3] & termios.ICANON, "the picker to read")
                        os.write(ours, keys)
                        keys = b""
            process.kill()
        os.close(ours)
        return shown.decode()

    def test_the_choice_is_remembered_for_its_server_and_a_flag_wins(self) -> None:
        shown = self.on_terminal(keys=DOWN + ENTER)
        self.assertRegex(shown, r"(?s)SIZE +WINDOW +TOOLS.*qwen3-coder:30b +30B +131,072.*got llava:7b")
        self.assertIn("got llava:7b", self.on_terminal())
        self.assertIn("got small:3b", self.on_terminal("--model", "small:3b"))
        self.assertIn("got llava:7b", self.toolgate("launch", "--upstream", "localhost:8080", *PRINT_MODEL))
        with models(11434):
            self.assertIn("got qwen3-coder:30b", self.toolgate("launch", *PRINT_MODEL))
        self.assertIn("got small:3b", self.on_terminal("--choose", keys=DOWN + ENTER))
        self.upstream.models.remove("small:3b")
        self.assertIn("got qwen3-coder:30b", self.toolgate("launch", *PRINT_MODEL))

    def test_leaving_the_picker_starts_nothing_and_restores_the_cursor(self) -> None:
        for key in (CONTROL_C, ESCAPE):
            self.assertRegex(self.on_terminal(keys=key), rf"(?s){re.escape(SHOW_CURSOR)}.*no model was chosen")
        self.assertFalse(self.data.exists())

    def test_a_file_from_a_newer_release_is_left_alone(self) -> None:
        self.data.mkdir(parents=True)
        (file := self.data / "chosen-models.json").write_text('{"version": 2}')
        self.assertRegex(self.on_terminal(keys=ENTER), r"(?s)it has version 2.*got qwen3-coder:30b")
        self.assertEqual(file.read_text(), '{"version": 2}')


if __name__ == "__main__":
    unittest.main()
