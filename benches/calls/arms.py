"""The ways to reach the model that are compared. Each has a relay of its own, which counts its rounds."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from cases import Case, FormFailure, Outcome, Verdict
from relay import CHAT, PATIENCE_SECONDS, Model, Relay, Round, send

from support import Json, free_port, gateway, server


@contextmanager
def toolgate(upstream: str) -> Iterator[str]:
    # The relay sends a reply only when it is whole.
    with gateway(f"{upstream}/v1", "--upstream-idle-timeout", f"{PATIENCE_SECONDS}s") as running:
        yield running.url


@contextmanager
def forge(upstream: str, flags: tuple[str, ...]) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "forge.proxy", "--backend-url", upstream, "--port", str(port), *flags]
    with server(
        [*command, "--backend-timeout", str(PATIENCE_SECONDS), "--budget-tokens", "4096"], port, health="/forge/health"
    ) as running:
        yield running.url


# Each takes the root URL of its upstream, and gives its own.
FRONTS: dict[str, Callable[[str], AbstractContextManager[str]]] = {
    "server": nullcontext,
    "toolgate": toolgate,
    "forge": partial(forge, flags=("--backend", "openai")),
    "forge-respond": partial(forge, flags=("--backend", "openai", "--inject-respond-tool")),
    "forge-once": partial(forge, flags=("--backend", "openai", "--max-retries", "1")),
    "forge-no-retry": partial(forge, flags=("--backend", "openai", "--max-retries", "0")),
    "forge-prompt": partial(
        forge, flags=("--backend", "llamaserver", "--backend-capability", "prompt", "--max-retries", "0")
    ),
}


@dataclass(frozen=True)
class Result:
    case: Case
    arm: str
    verdict: Verdict
    # What the client got for each of its requests.
    replies: list[Json]
    rounds: list[Round]

    def answered_rounds(self) -> int:
        """A refusal costs the model nothing, and a gateway meets each only once."""
        return sum(it.status == 200 for it in self.rounds)

    def tokens(self, kind: str) -> int:
        return sum(it.completion()["usage"].get(kind, 0) for it in self.rounds if it.status == 200)


@dataclass(frozen=True)
class Arm:
    name: str
    url: str
    relay: Relay
    # What every request has beside its messages and tools.
    fields: Json

    def run(self, case: Case) -> Result:
        replies: list[Json] = []

        def ask(messages: list[Json], tools: list[Json]) -> Json:
            request = self.fields | {"messages": messages, "tools": tools}
            status, text = send(self.url + CHAT, json.dumps(request).encode())
            replies.append(json.loads(text)["choices"][0]["message"] if status == 200 else {"error": text})
            if status != 200:
                raise FormFailure(Outcome.ERROR, f"HTTP {status}")
            return replies[-1]

        self.relay.rounds = []
        return Result(case, self.name, case.judge(ask), replies, self.relay.rounds)


@contextmanager
def start(name: str, model: Model, fields: Json) -> Iterator[Arm]:
    """`name` is a front, or `front:model` for another model than that of `fields`."""
    front, _, other = name.partition(":")
    with Relay(model) as relay, FRONTS[front](relay.url) as url:
        yield Arm(name, url, relay, fields | ({"model": other} if other else {}))
