"""Cases of the Berkeley Function Calling Leaderboard (Patil et al., Apache 2.0), judged by its own checker.

Both come from the installed `bfcl-eval` package.
"""

import hashlib
import json
import sys
from collections import defaultdict
from functools import cache, partial
from importlib import import_module, resources
from types import ModuleType, SimpleNamespace
from typing import Any

from cases import Ask, Case, Outcome, Verdict, missing_call, tool, valid_call

from support import Call, Json

CALLING = ("simple_python", "multiple", "parallel")
NO_TOOL_FITS = "irrelevance"
SPLITS = {"tuning": 0, "report": 1}
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def load(category: str, split: str, count: int) -> list[Case]:
    """Even positions are for tuning, and odd ones for reports. A larger sample holds every smaller one."""
    entries = lines(f"BFCL_v4_{category}.json")[SPLITS[split] :: 2]
    entries.sort(key=lambda entry: hashlib.sha256(entry["id"].encode()).digest())
    answers = [] if category == NO_TOOL_FITS else lines(f"possible_answer/BFCL_v4_{category}.json")
    truth = {answer["id"]: answer["ground_truth"] for answer in answers}
    return [Case(it["id"], category, partial(play, category, it, truth.get(it["id"]))) for it in entries[:count]]


def lines(name: str) -> list[Json]:
    text = resources.files("bfcl_eval").joinpath("data", name).read_text(encoding="utf-8")
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def play(category: str, entry: Json, truth: list[Json] | None, ask: Ask) -> Verdict:
    # OpenAI's API allows no dot in a name.
    tools = [
        tool(it["name"].replace(".", "_"), it["description"], schema(it["parameters"])) for it in entry["function"]
    ]
    message = ask(entry["question"][0], tools)
    calls = message.get("tool_calls") or []
    if truth is None:
        return Verdict(Outcome.MEANING, "a call where no tool fits") if calls else Verdict(Outcome.RIGHT)
    if not calls:
        return missing_call(message, tools)
    return check(category, entry, truth, [valid_call(call, tools) for call in calls])


def schema(node: Json) -> Json:
    """BFCL's Python type names as JSON Schema's."""
    converted = dict(node)
    if "type" in node:
        converted["type"] = JSON_TYPES.get(node["type"], node["type"])
    if "items" in node:
        converted["items"] = schema(node["items"])
    if "properties" in node:
        converted["properties"] = {key: schema(value) for key, value in node["properties"].items()}
    return converted


def check(category: str, entry: Json, truth: list[Json], calls: list[Call]) -> Verdict:
    written = [{name: arguments} for name, arguments in calls]
    result = checker().ast_checker(entry["function"], written, truth, checker().Language.PYTHON, category, "any")
    return Verdict(Outcome.RIGHT) if result["valid"] else Verdict(Outcome.MEANING, result["error_type"])


@cache
def checker() -> ModuleType:
    # Its table of models imports every vendor's SDK, and the checker reads one flag there.
    models: Any = SimpleNamespace(MODEL_CONFIG_MAPPING=defaultdict(lambda: SimpleNamespace(underscore_to_dot=True)))
    sys.modules["bfcl_eval.constants.model_config"] = models
    return import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
