"""Two gateways and a real redis-server: shared settings, runs and conversations, a restart, and Redis going away.

Also one gateway that restarts on its data folder.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import openai
from support import Json, Refusal, Server, Upstream, answer, delta, fetch, free_port, gateway, wait_until, written_call

MODELS = ["small", "medium", "large"]
ADMIN, USER = "admin-key-1", "user-key-2"
PASSWORD = "redis-password-3"


class Redis:
    """A redis-server that keeps its data across restarts."""

    def __init__(self, stack: ExitStack) -> None:
        self.port, self.folder = free_port(), stack.enter_context(tempfile.TemporaryDirectory())
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.start()
        stack.callback(self.kill)

    def start(self) -> None:
        options = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "requirepass": PASSWORD}
        options |= {"appendonly": "yes", "appendfsync": "always"}
        flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        self.process = subprocess.Popen(["redis-server", *flags], stdout=subprocess.DEVNULL)
        wait_until(lambda: b"PONG" in self.command("PING"), "redis-server")

    def command(self, line: str) -> bytes:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(f"AUTH {PASSWORD}\r\n{line}\r\nQUIT\r\n".encode())
            return b"".join(iter(lambda: connection.recv(4096), b""))
        return b""

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def call(replica: Server, path: str, body: Json | None = None, key: str = ADMIN, run: str = "run") -> Json:
    """The reply's body, with its HTTP status under "http"."""
    status, reply = fetch(replica.url + path, body, {"x-api-key": key, "x-session-id": run})
    return {**json.loads(reply), "http": status}


def save(replica: Server, alias: str, target: str) -> Json:
    return call(replica, "/api/setModelMap", {"entries": [{"alias": alias, "target": target}], "fallback": ""})


def model_map(replica: Server) -> str:
    return str(call(replica, "/api/settings")["modelMap"])


def turn(replica: Server, model: str, key: str = ADMIN, run: str = "run") -> str:
    """What the model said, which is the name that it was asked by."""
    body = {"model": model, "messages": [{"role": "user", "content": "Who are you?"}]}
    return str(call(replica, "/v1/chat/completions", body, key, run)["choices"][0]["message"]["content"])


def rounds(replica: Server, run: str = "run") -> list[int]:
    entries = call(replica, f"/api/run-progress/{run}").get("entries", [])
    return [entry["seq"] for entry in entries if entry["kind"] == "round"]


def faulty_model(request: Json) -> Iterator[bytes] | Refusal:
    """It asks for the weather in two cities, with a fault each time, on a server that needs a quirk."""
    if "stream_options" in request:
        return Refusal(400, {"error": {"message": "Unrecognized request argument supplied: stream_options"}})
    history = json.dumps(request["messages"])
    if "Sunny in Oslo" in history:
        return answer("openai", "Both are sunny.")
    if "Sunny in Lima" not in history:
        return answer("openai", written_call("weather", {"city": "Lima"}) + written_call("tides", {}))
    if "forecast" not in history:
        return answer("openai", calls=[("forecast", {"city": "Oslo"})])
    return answer("openai", calls=[("weather", {"city": "Oslo"})])


def run_agent(way: str, task: str, previous: str, *gateways: Server) -> Json:
    """Runs the OpenAI Agents SDK, which moves to the next gateway after each call."""
    program = Path(__file__).parent / "clients/openai_agent.py"
    command = [sys.executable, str(program), way, "small", task, previous, *(f"{it.url}/v1" for it in gateways)]
    env = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": USER}
    return dict(json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout))


class OneGateway(unittest.TestCase):
    def test_the_agents_sdk_finishes_a_faulty_loop_and_the_quirk_outlasts_a_kill(self) -> None:
        upstream = self.enterContext(Upstream(faulty_model, MODELS))
        folder = self.enterContext(tempfile.TemporaryDirectory())
        with gateway(upstream.url(), "--data-dir", folder) as running:
            result = run_agent("stream", "Lima and Oslo?", "", running)
            self.assertEqual((result["answer"], result["calls"]), ("Both are sunny.", ["Lima", "Oslo"]))
            wait_until(Path(folder, "memory.json").exists, "the file")
        with gateway(upstream.url(), "--data-dir", folder) as restarted:
            client = self.enterContext(openai.OpenAI(base_url=f"{restarted.url}/v1", api_key=USER))
            with self.assertRaises(openai.BadRequestError) as refused:
                client.responses.create(model="small", input="And?", previous_response_id=result["id"])
            self.assertEqual(refused.exception.code, "previous_response_not_found")
            client.responses.create(model="small", input="Sunny in Oslo?")
        self.assertEqual(sum("stream_options" in request for request in upstream.requests), 1)


class Replicas(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = self.enterContext(ExitStack())
        self.redis = Redis(self.stack)
        self.upstream = self.stack.enter_context(Upstream(lambda asked: answer("openai", asked["model"]), MODELS))
        self.one, self.two = self.replica(), self.replica()

    def replica(self) -> Server:
        env = {"DATA_SAVE_MODE": "redis", "REDIS_URL": self.redis.url, "API_KEY": f"{ADMIN},{USER}"}
        return self.stack.enter_context(gateway(self.upstream.url(), env=env | {"MODEL_MAP": "opus=small"}))

    def test_a_save_and_a_reset_on_one_apply_on_the_other(self) -> None:
        self.assertTrue(save(self.one, "opus", "large")["persisted"])
        wait_until(lambda: turn(self.two, "opus") == "large", "the saved map")
        self.assertTrue(call(self.two, "/api/setModelMap", {"reset": True})["persisted"])
        wait_until(lambda: turn(self.one, "opus") == "small", "the environment's map")

    def test_concurrent_saves_agree_and_wipe_no_other_setting(self) -> None:
        self.redis.command("HSET toolgate:v1:settings fromANewerRelease kept")
        with ThreadPoolExecutor(16) as pool:
            saves = list(pool.map(lambda n: save([self.one, self.two][n % 2], f"alias{n}", "large"), range(32)))
        self.assertTrue(all(saved["persisted"] for saved in saves))
        stored = self.redis.command("HGETALL toolgate:v1:settings").decode().split()
        self.assertIn("kept", stored)
        winner = stored[stored.index("modelMap") + 2]
        self.assertIn(winner, [saved["modelMap"] for saved in saves])
        wait_until(lambda: model_map(self.one) == model_map(self.two) == winner, "the replicas to agree")

    def test_a_killed_replica_comes_back_with_the_map_and_its_runs(self) -> None:
        save(self.one, "opus", "medium")
        turn(self.one, "opus")
        wait_until(lambda: call(self.two, "/api/run-progress/run").get("state") == "done", "the run")
        self.one.process.kill()
        restarted = self.replica()
        self.assertEqual(turn(restarted, "opus", run="other"), "medium")
        self.assertEqual(call(restarted, "/api/run-progress/run")["state"], "done")

    def test_a_conversation_continues_across_two_replicas_and_a_restart(self) -> None:
        self.upstream.script = faulty_model
        first = run_agent("whole", "Lima and Oslo?", "", self.one, self.two)
        self.assertEqual((first["answer"], first["calls"]), ("Both are sunny.", ["Lima", "Oslo"]))
        self.assertEqual([call(it, "/api/usage", key=USER)["usage"][0]["turns"] for it in (self.one, self.two)], [2, 1])
        self.assertEqual([run["turns"] for run in call(self.two, "/api/runs")["runs"]], [3])
        history = self.upstream.requests[-1]["messages"]
        self.assertIn("did not run", json.dumps(history))

        for replica in (self.one, self.two):
            replica.process.kill()
        self.redis.kill()
        self.redis.start()
        restarted, other = self.replica(), self.replica()
        last = run_agent("stream", "Really?", first["id"], restarted)["id"]
        added = [{"role": "assistant", "content": "Both are sunny."}, {"role": "user", "content": "Really?"}]
        self.assertEqual(self.upstream.requests[-1]["messages"], history + added)
        self.assertEqual(sum("stream_options" in request for request in self.upstream.requests), 1)

        client = self.enterContext(openai.OpenAI(base_url=f"{other.url}/v1", api_key=USER))
        self.assertEqual(client.responses.retrieve(last).previous_response_id, first["id"])
        self.assertRaises(openai.NotFoundError, client.with_options(api_key=ADMIN).responses.retrieve, last)
        client.responses.delete(first["id"])
        body = {"model": "small", "input": "And?", "previous_response_id": last}
        self.assertEqual(call(restarted, "/v1/responses", body, USER)["error"]["code"], "previous_response_not_found")
        keys, expiring = re.findall(rb"keys=(\d+),expires=(\d+)", self.redis.command("INFO keyspace"))[0]
        self.assertEqual(keys, expiring)

    def test_any_replica_shows_a_live_run_to_its_key_alone(self) -> None:
        finish = threading.Event()

        def slow(_: Json) -> Iterator[bytes]:
            yield delta({"content": "Wait. "})
            finish.wait()
            yield from answer("openai", "Done.")

        self.upstream.script = slow
        with ThreadPoolExecutor(1) as pool, ExitStack() as on_exit:
            on_exit.callback(finish.set)
            pool.submit(turn, self.one, "opus", USER, "live")
            wait_until(lambda: call(self.two, "/api/run-progress/live", key=USER).get("state") == "running", "the run")
        wait_until(lambda: call(self.two, "/api/run-progress/live", key=USER)["state"] == "done", "the run's end")
        turn(self.one, "opus", ADMIN, "private")
        wait_until(lambda: call(self.two, "/api/run-progress/private")["http"] == 200, "the admin's run")
        self.assertEqual(call(self.two, "/api/run-progress/private", key=USER)["http"], 404)

    def test_a_run_that_moves_between_replicas_has_one_timeline(self) -> None:
        for replica in (self.one, self.two, self.one):
            turn(replica, "opus")
        wait_until(lambda: len(set(rounds(self.one))) == 3 and rounds(self.one) == rounds(self.two), "one timeline")

    def test_turns_go_on_while_redis_is_down_and_saves_resume_after(self) -> None:
        save(self.one, "opus", "medium")
        self.redis.kill()
        self.assertEqual(turn(self.one, "opus"), "medium")
        saved = save(self.one, "opus", "large")
        self.assertEqual((saved["http"], saved["persisted"]), (200, False))
        self.assertEqual(turn(self.one, "opus"), "large")
        self.assertEqual(turn(self.replica(), "opus"), "small")
        self.redis.start()
        self.assertTrue(save(self.one, "haiku", "large")["persisted"])
        wait_until(lambda: turn(self.two, "haiku") == "large", "the map saved after the outage")
        self.assertNotIn(PASSWORD, self.one.log() + json.dumps(saved))

    def test_what_happened_while_redis_was_away_is_copied_once(self) -> None:
        def hang() -> None:
            self.redis.process.send_signal(signal.SIGSTOP)

        def wake() -> None:
            self.redis.process.send_signal(signal.SIGCONT)

        # A Redis that hung carries out late what it gave no answer to.
        for run, leave, come_back in [("killed", self.redis.kill, self.redis.start), ("hung", hang, wake)]:
            turn(self.one, "opus", run=run)
            leave()
            for name in (run, run, f"only-{run}"):
                turn(self.one, "opus", run=name)
            wait_until(lambda: not save(self.one, "opus", "large")["persisted"], "the outage to be felt")
            come_back()
            wait_until(partial(rounds, self.two, f"only-{run}"), "the last write")
            self.assertEqual(len(rounds(self.two, run)), 3)
            self.assertEqual(call(self.two, f"/api/run-progress/{run}")["state"], "done")

    def test_turns_that_come_together_share_one_connection(self) -> None:
        def connections() -> int:
            return int(self.redis.command("INFO stats").split(b"total_connections_received:")[1].split()[0])

        before = connections()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda n: turn(self.one, "opus", run=f"run{n % 16}"), range(160)))
        self.assertLess(connections() - before, 5)

    def test_a_full_redis_is_logged_and_caught_up(self) -> None:
        self.redis.command("CONFIG SET maxmemory 1")
        turn(self.one, "opus")
        wait_until(lambda: "maxmemory" in self.one.log(), "the warning")
        self.redis.command("CONFIG SET maxmemory 0")
        wait_until(lambda: len(rounds(self.two)) == 1, "the run")

    def test_a_redis_that_hangs_holds_up_no_turn(self) -> None:
        self.redis.process.send_signal(signal.SIGSTOP)
        self.assertEqual(turn(self.one, "opus"), "small")
        self.assertFalse(save(self.one, "opus", "large")["persisted"])
        self.redis.process.send_signal(signal.SIGCONT)
        self.assertTrue(save(self.one, "opus", "medium")["persisted"])


if __name__ == "__main__":
    unittest.main()
