"""How names and numbers are spelt, the same in every part of a report."""

import re

from fastwam.reports.statistics import Estimate

_TITLES = {
    "success_final": "Success at the final step",
    "success_any": "Success at any step",
    "return_mean": "Return",
}


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey and an SVG cannot hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def natural_order(text: str) -> list[tuple[str, float]]:
    """A sort key that puts job 2 before job 10, and 0.05 before 0.1."""
    pieces = re.findall(r"([^0-9]*)([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?|$)", text)
    return [(word, float(number or 0)) for word, number in pieces] + [(text, 0.0)]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def score_title(score: str) -> str:
    return _TITLES.get(score, score)


def show_number(value: float | None) -> str:
    if value is None:
        return ""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def show_interval(estimate: Estimate) -> str:
    return f"[{', '.join(map(show_number, estimate.interval))}]" if estimate.interval else ""
