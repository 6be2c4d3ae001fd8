"""The results as a Markdown table. The first arm is the one that the others win and lose against."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

import bfcl
from arms import Result
from cases import Outcome

# One case's results, in the order of the arms.
Row = Sequence[Result]
Column = Callable[[list[tuple[Result, Result]]], object]


def is_right(result: Result) -> bool:
    return result.verdict.outcome == Outcome.RIGHT


def right(*groups: str) -> Column:
    def cell(pairs: list[tuple[Result, Result]]) -> str:
        marks = [is_right(own) for _, own in pairs if not groups or own.case.group in groups]
        return f"{sum(marks)}/{len(marks)}" + (f" ({fmean(marks):.1%})" if not groups else "")

    return cell


def count(outcome: Outcome) -> Column:
    return lambda pairs: sum(own.verdict.outcome == outcome for _, own in pairs)


def mended(pairs: list[tuple[Result, Result]]) -> str:
    """Of the first arm's failures of form, those where this arm delivered valid calls."""
    valid = [not own.verdict.outcome.is_of_form for base, own in pairs if base.verdict.outcome.is_of_form]
    return f"{sum(valid)}/{len(valid)}"


def tokens(pairs: list[tuple[Result, Result]]) -> str:
    kinds = ("prompt_tokens", "completion_tokens")
    return " + ".join(f"{fmean(own.tokens(kind) for _, own in pairs):.0f}" for kind in kinds)


COLUMNS: dict[str, Column] = {
    "right": right(),
    **{group: right(group) for group in (*bfcl.CALLING, bfcl.NO_TOOL_FITS)},
    **{str(outcome): count(outcome) for outcome in Outcome if outcome != Outcome.RIGHT},
    "form mended": mended,
    "won": lambda pairs: sum(is_right(own) and not is_right(base) for base, own in pairs),
    "lost": lambda pairs: sum(is_right(base) and not is_right(own) for base, own in pairs),
    "rounds": lambda pairs: f"{fmean(own.answered_rounds() for _, own in pairs):.2f}",
    "tokens in + out": tokens,
}


def table(rows: Sequence[Row]) -> str:
    lines = [["arm", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    for at, first in enumerate(rows[0]):
        lines.append([first.arm, *(str(cell([(row[0], row[at]) for row in rows])) for cell in COLUMNS.values())])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def details(rows: Sequence[Row], at: int) -> str:
    lost = [row[0].case.id for row in rows if is_right(row[0]) and not is_right(row[at])]
    won = [row[0].case.id for row in rows if is_right(row[at]) and not is_right(row[0])]
    failures = [row[at].verdict for row in rows if not is_right(row[at])]
    causes = Counter(it.outcome if it.outcome == Outcome.OFF_SCHEMA else it.cause for it in failures)
    parts = {"won": won, "lost": lost, "failures": [f"{cause} ({times})" for cause, times in causes.most_common()]}
    return "\n".join(f"- {rows[0][at].arm}, {title}: {', '.join(items)}" for title, items in parts.items() if items)


def write(rows: Sequence[Row]) -> str:
    return table(rows) + "\n\n" + "\n".join(details(rows, at) for at in range(len(rows[0])))
