"""https upstreams and proxies, on the gateway that $TOOLGATE names."""

import base64
import select
import socket
import socketserver
import ssl
import subprocess
import tempfile
import threading
import unittest
from contextlib import suppress
from pathlib import Path

from support import MODEL, Refusal, Upstream, answer, configured_gateway, fetch, gateway

TURN = {"model": MODEL, "messages": [{"role": "user", "content": "Hello?"}]}
# The proxy takes this name to the model server's port, which the URL does not give.
PROXIED_HOST = "model.localhost"


class Tunnel(socketserver.StreamRequestHandler):
    server: "Proxy"

    def handle(self) -> None:
        self.server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target_port)) as far:
            peers = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[ready].sendall(data)


class Proxy(socketserver.ThreadingTCPServer):
    """Tunnels every CONNECT to one port on loopback."""

    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.target_port = target_port
        self.heads: list[str] = []
        self.url = f"http://ann:secret@127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


def ask(upstream: str, env: dict[str, str]) -> tuple[int, str]:
    with gateway(upstream, env=env) as running:
        status, body = fetch(f"{running.url}/v1/chat/completions", TURN)
    return status, body.decode()


class Transport(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.trust = {"SSL_CERT_FILE": self.certificate("server")}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "server.pem", self.folder / "server.key")
        upstream = Upstream(lambda _: answer("openai", "Secure."))
        upstream.socket = context.wrap_socket(upstream.socket, server_side=True)
        self.port = self.enterContext(upstream).server_port
        self.url = f"https://127.0.0.1:{self.port}/v1"
        self.proxy = Proxy(self.port)

    def certificate(self, name: str) -> str:
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}
            -addext subjectAltName=IP:127.0.0.1,DNS:{PROXIED_HOST} -addext basicConstraints=CA:FALSE
            -keyout {name}.key -out {name}.pem"""
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        return str(self.folder / f"{name}.pem")

    def test_a_trusted_certificate_is_accepted(self) -> None:
        self.assertIn("Secure.", ask(self.url, self.trust)[1])

    def test_a_turn_falls_back_from_http_to_https(self) -> None:
        with Upstream(lambda _: Refusal(503, {})) as local:
            upstreams = f'upstreams = {{ box.url = "{local.url()}", cloud.url = "{self.url}" }}'
            config = f'version = 1\n{upstreams}\nroutes = [{{ match = "*", use = ["box", "cloud"] }}]'
            with configured_gateway(config, self.trust) as running:
                self.assertIn(b"Secure.", fetch(f"{running.url}/v1/chat/completions", TURN)[1])
        self.assertEqual(len(local.requests), 1)

    def test_an_untrusted_certificate_is_refused_by_name(self) -> None:
        status, body = ask(self.url, {"SSL_CERT_FILE": self.certificate("stranger")})
        self.assertEqual(status, 502)
        self.assertIn("certificate", body)

    def test_https_proxy_is_used_with_its_password(self) -> None:
        self.assertIn("Secure.", ask(f"https://{PROXIED_HOST}/v1", self.trust | {"HTTPS_PROXY": self.proxy.url})[1])
        self.assertIn(f"CONNECT {PROXIED_HOST}:443 ", self.proxy.heads[0])
        self.assertIn(base64.b64encode(b"ann:secret").decode(), self.proxy.heads[0])

    def test_no_proxy_is_obeyed(self) -> None:
        env = self.trust | {"HTTPS_PROXY": self.proxy.url, "NO_PROXY": "127.0.0.1"}
        self.assertIn("Secure.", ask(self.url, env)[1])
        self.assertEqual(self.proxy.heads, [])

    def test_a_local_model_needs_neither_the_proxy_nor_root_certificates(self) -> None:
        env = {"HTTP_PROXY": self.proxy.url, "SSL_CERT_FILE": "/dev/null"}
        with Upstream(lambda _: answer("openai", "Local.")) as upstream:
            self.assertIn("Local.", ask(upstream.url(), env)[1])
        self.assertEqual(self.proxy.heads, [])


if __name__ == "__main__":
    unittest.main()
