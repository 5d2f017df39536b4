"""Runs the tutorial, and rewrites the output that it shows: python docs/write_tutorial.py

A `text` block shows parts of what the block before it printed, with a line of `…` between parts. Each part keeps its
length, and is replaced by the printed lines that are most like it.
"""

import contextlib
import io
import re
import shlex
import tempfile
from difflib import SequenceMatcher
from pathlib import Path

from stiefel_torch.cli.main import app

PAGE = Path(__file__).resolve().with_name("tutorial.md")
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
GAP = "…\n"


def without_figures(text: str) -> str:
    """What stays the same from one machine to another."""
    return re.sub(r"[ ─]+", " ", re.sub(r"-?\d[\d.]*(e-\d+)?", "0", text))


def printed_by(language: str, code: str, names: dict) -> list[str]:
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as output:
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^stiefel (.*)", code, re.MULTILINE):
            app(shlex.split(command, comments=True), standalone_mode=False)
    return [f"{line.rstrip()}\n" for line in output.buffer.getvalue().decode().splitlines()]


def most_like(part: str, printed: list[str]) -> str:
    length = part.count("\n")
    runs = ["".join(printed[start : start + length]) for start in range(len(printed))]
    wanted = without_figures(part).split()
    return max(runs, key=lambda run: SequenceMatcher(None, without_figures(run).split(), wanted, False).ratio())


def page() -> str:
    """The page as it should be. Its commands run in the working folder."""
    names, printed = {}, []

    def refreshed(block: re.Match) -> str:
        language, code = block.groups()
        if language == "text":
            return f"```text\n{GAP.join(most_like(part, printed) for part in code.split(GAP))}```"
        printed[:] = printed_by(language, code, names)
        return block[0]

    return BLOCK.sub(refreshed, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        PAGE.write_text(page(), encoding="utf-8")
