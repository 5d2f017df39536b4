"""Runs the guides, and rewrites the output that they show: python docs/write_guides.py [GUIDE...]

A `text` block shows parts of what the block before it printed, with a line of `…` between parts. Each part keeps its
length, and is replaced by the printed lines that are most like it. A `toml` block is saved under the
guide's name. The challenge's guide needs STIEFEL_DATA.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from difflib import SequenceMatcher
from pathlib import Path

from stiefel_torch.cli.main import app

DOCS = Path(__file__).resolve().parent
GUIDES = ("challenge", "research", "fund", "extending")
TESTED_APART = "## By name"  # its recipes need a package of their own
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


def page(guide: str) -> str:
    """The guide as it should be. Its commands run in the working folder."""
    names, printed = {}, []
    if guide == "challenge":
        shutil.copy(Path(os.environ["STIEFEL_DATA"], "challenge/X_train.csv"), ".")

    def refreshed(block: re.Match) -> str:
        language, code = block.groups()
        if language == "text":
            return f"```text\n{GAP.join(most_like(part, printed) for part in code.split(GAP))}```"
        if language == "toml":
            Path(f"{guide}.toml").write_text(code, encoding="utf-8")
        printed[:] = printed_by(language, code, names)
        return block[0]

    text, *rest = (DOCS / f"{guide}.md").read_text(encoding="utf-8").partition(TESTED_APART)
    return "".join([BLOCK.sub(refreshed, text), *rest])


if __name__ == "__main__":
    for name in sys.argv[1:] or GUIDES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            (DOCS / f"{name}.md").write_text(page(name), encoding="utf-8")
