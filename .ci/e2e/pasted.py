"""The command that the dashboard copies starts the real Claude Code, from PATH, behind a proxy's path prefix."""

import os
import subprocess
import tempfile
import threading
import unittest
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from browser import CLIENT_KEY, DashboardCase
from support import answer

PREFIX = "/team/llm"


class Proxy(ThreadingHTTPServer):
    """Serves the gateway under PREFIX, and tells it nothing of that."""

    def __init__(self, gateway_port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.gateway_port = gateway_port
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: Proxy

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        if not self.path.startswith(PREFIX):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with closing(HTTPConnection("127.0.0.1", self.server.gateway_port)) as gateway:
            gateway.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
            reply = gateway.getresponse()
            self.send_response(reply.status)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.read())

    do_POST = do_GET


class Pasted(DashboardCase):
    def test_the_copied_command_starts_claude_code(self) -> None:
        proxy = self.enterContext(Proxy(self.gateway.port))
        self.addCleanup(proxy.shutdown)
        self.browser.execute_cdp_cmd(
            "Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
        )
        self.sign_in("overview", f"http://127.0.0.1:{proxy.server_port}{PREFIX}")
        self.browser.shown("#needs-key", "TOOLGATE_API_KEY")
        self.browser.shown("#copy").click()
        self.browser.shown("#copy", "Copied")
        command = self.browser.evaluate("navigator.clipboard.readText()")

        def paste(**variables: str) -> subprocess.CompletedProcess[str]:
            with tempfile.TemporaryDirectory() as home:
                env = {"PATH": os.environ["PATH"], "HOME": home, **variables}
                shell = ["sh", "-c", f"{command} -p 'Say it.' </dev/null"]
                return subprocess.run(
                    shell, cwd=home, env=env, capture_output=True, text=True, timeout=120, check=False
                )

        self.upstream.script = lambda _: answer("openai", "It came through the prefix.")
        self.assertIn("TOOLGATE_API_KEY", paste().stderr)
        done = paste(TOOLGATE_API_KEY=CLIENT_KEY)
        self.assertIn("It came through the prefix.", done.stdout, done.stderr)


if __name__ == "__main__":
    unittest.main()
