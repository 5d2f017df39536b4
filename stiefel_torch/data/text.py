"""Users' labels on their way out to a spreadsheet."""

from collections.abc import Iterable

_FORMULA_STARTS = ("=", "+", "-", "@")


def spreadsheet_safe(labels: Iterable[object]) -> list[str]:
    """Labels as they were read, but with an apostrophe before any that a spreadsheet would run as a formula."""
    return [f"'{text}" if _starts_formula(text) else text for text in map(str, labels)]


def _starts_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
