"""Reads the tables of rules and branches, and patches them into the sources."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@dataclass
class Probe:
    name: str
    file: str
    # Each is source text with one expression in «», and for a rule what that becomes.
    edits: list[list[str]]


def read_table(name: str) -> list[Probe]:
    entries = tomllib.loads((HERE / name).read_text())
    return [Probe(title, f"sheep/{entry['file']}", entry["edits"]) for title, entry in entries.items()]


RULES, BRANCHES = read_table("rules.toml"), read_table("branches.toml")


def locate(source: str, probe: Probe, marked: str) -> tuple[int, int]:
    before, inside, after = (r"\s*".join(map(re.escape, part.split())) for part in re.split("[«»]", marked))
    matches = list(re.finditer(rf"{before}\s*({inside})\s*{after}", source))
    if len(matches) != 1:
        raise LookupError(f"{probe.file} has {len(matches)} places for '{probe.name}': {marked}")
    return matches[0].span(1)


def patched_sources() -> dict[str, str]:
    """By path. Each rule is in force unless it is chosen at run time, so one build serves all."""
    # In a lambda, since g++ 12 destroys the result of ?: twice if it is awaited.
    wrappers = [(rule, f"sheep/{other[0]}" if other else rule.file, marked,
                 f"[&] {{ return probe::removed({number}) ? ({replacement}) : (", "); }()")
                for number, rule in enumerate(RULES) for marked, replacement, *other in rule.edits]
    wrappers += [(branch, branch.file, marked, f"probe::counted({number}, static_cast<bool>(", "))")
                 for number, branch in enumerate(BRANCHES) for marked, in branch.edits]
    sources = {}
    for file in {wrapper[1] for wrapper in wrappers}:
        text = (ROOT / file).read_text()
        insertions = []
        for probe, home, marked, opening, closing in wrappers:
            if home == file:
                insertions += list(zip(locate(text, probe, marked), (opening, closing)))
        for place, words in sorted(insertions, reverse=True):
            text = text[:place] + words + text[place:]
        sources[file] = f'#include "{HERE / "probes.h"}"\n{text}'
    return sources
