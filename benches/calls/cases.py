"""What every case shares: the reply that it judges, and the ways in which it can end."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from jsonschema import Draft202012Validator

from support import Call, Json

# Takes messages and tools, and gives the assistant's message. It raises FormFailure for an HTTP error.
Ask = Callable[[list[Json], list[Json]], Json]


class Outcome(StrEnum):
    RIGHT = "right"
    ERROR = "error"
    NO_CALL = "no call"
    UNREADABLE = "unreadable"
    OFF_SCHEMA = "off the schema"
    MEANING = "meaning"

    @property
    def is_of_form(self) -> bool:
        return self not in (Outcome.RIGHT, Outcome.MEANING)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    cause: str = ""


class FormFailure(Exception):
    def __init__(self, outcome: Outcome, cause: str) -> None:
        super().__init__(cause)
        self.verdict = Verdict(outcome, cause)


@dataclass(frozen=True)
class Case:
    id: str
    group: str
    play: Callable[[Ask], Verdict]

    def judge(self, ask: Ask) -> Verdict:
        try:
            return self.play(ask)
        except FormFailure as failure:
            return failure.verdict


def tool(name: str, description: str, schema: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def valid_call(call: Json, tools: Sequence[Json]) -> Call:
    """The name and arguments of a call that a careful client would run."""
    name, text = call["function"].get("name"), call["function"].get("arguments")
    try:
        arguments = json.loads(text)
    except (TypeError, ValueError) as error:
        raise FormFailure(Outcome.UNREADABLE, f"the arguments are not JSON: {error}") from None
    schemas = {offer["function"]["name"]: offer["function"]["parameters"] for offer in tools}
    if name not in schemas:
        raise FormFailure(Outcome.OFF_SCHEMA, f"there is no tool {name}")
    for problem in Draft202012Validator(schemas[name]).iter_errors(arguments):
        raise FormFailure(Outcome.OFF_SCHEMA, f"{problem.json_path}: {problem.message}")
    return name, arguments


def missing_call(message: Json, tools: Sequence[Json]) -> Verdict:
    """For a reply that should have had a call. One that quotes a tool's name beside JSON has tried to make one."""
    text = message.get("content") or ""
    if "{" in text and any(f'"{offer["function"]["name"]}"' in text for offer in tools):
        return Verdict(Outcome.UNREADABLE, "the call came as text")
    return Verdict(Outcome.NO_CALL, "the reply is prose" if text.strip() else "the reply is empty")
