"""The record of what each pinned case gives. To rewrite it, and see what moved:

python tests/pinned/pins.py [TOPIC ...]
"""

import json
import math
import sys
from pathlib import Path

import batch_cases
import draw_cases
import family_cases
import regression_cases
import search_cases
import verosim as vs

TOPICS = {
    "families": family_cases.CASES,
    "searches": search_cases.CASES,
    "batches": batch_cases.CASES,
    "regressions": regression_cases.CASES,
    "draws": draw_cases.CASES,
}


def outcome(case):
    """A case's figures, or the cause of its refusal."""
    try:
        return case()
    except vs.FitError as error:
        return {"refused": error.cause}


def path_of(topic):
    return Path(__file__).parent / f"{topic}.json"


def recorded(topic):
    return json.loads(path_of(topic).read_text(encoding="utf-8"))


def plain(value):
    """As JSON holds it, which has no infinity or NaN."""
    return value if not isinstance(value, float) or math.isfinite(value) else str(value)


def differences(found, pinned):
    """In words, how the figures that a case gave depart from its record."""
    if found.keys() != pinned.keys():
        return [f"it gave {values_of(found)}, and not {pinned}"]
    return [
        f"{name} is {value!r}, and not {pinned[name]!r}"
        for name, value in values_of(found).items()
        if not is_within(value, pinned[name], getattr(found[name], "tolerance", 0))
    ]


def values_of(figures):
    return {name: plain(getattr(figure, "value", figure)) for name, figure in figures.items()}


def is_within(value, pinned, tolerance):
    are_floats = isinstance(value, float) and isinstance(pinned, float)
    return abs(value - pinned) <= tolerance if are_floats else value == pinned


def rewrite(topic):
    """Keeps each record that still holds, so that the diff shows only what moved and nothing creeps."""
    old, lines = recorded(topic) if path_of(topic).exists() else {}, []
    for name, case in TOPICS[topic].items():
        found = outcome(case)
        changes = differences(found, old[name]) if name in old else ["it is new"]
        if changes:
            print(f"{topic}, {name}: {'; '.join(changes)}")
        lines.append(f"{json.dumps(name)}: {json.dumps(values_of(found) if changes else old[name])}")
    path_of(topic).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    for topic in sys.argv[1:] or TOPICS:
        rewrite(topic)
