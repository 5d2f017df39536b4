import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

DOCS = Path(__file__).parents[2] / "docs"


def models_figures(page):
    """Each mean in the model's rows, and the half-width of its interval."""
    rows = "".join(re.findall(r"^ stiefel .*", page, re.MULTILINE))
    return np.array(re.findall(r"(\S+?)%? ±([\d.]+)", rows), float).reshape(-1, 2).T


@pytest.mark.parametrize("guide", ["challenge", "research", "fund", "extending"])
def test_a_guide_shows_what_its_commands_print(guide, tmp_path, monkeypatch, request):
    pytest.importorskip("lightgbm")
    if guide == "challenge":
        monkeypatch.setenv("STIEFEL_DATA", str(request.getfixturevalue("real_data").resolve()))
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(DOCS / "write_guides.py"))
    shown, printed = (DOCS / f"{guide}.md").read_text(encoding="utf-8"), script["page"](guide)

    advice = f"run python docs/write_guides.py {guide}, and see that the prose still holds"
    assert script["without_figures"](printed) == script["without_figures"](shown), advice
    (means, margins), (new_means, _) = models_figures(shown), models_figures(printed)
    assert (abs(new_means - means) < margins / 3).all(), advice  # another CPU's rounding moves a network a little

    if guide == "research":
        assert "overnight return" in Path("runs/forecast/report.html").read_text(encoding="utf-8")
        for series in ("training", "held_out_later_dates", "held_out_later_dates_random_search"):
            assert EventAccumulator(f"runs/forecast/tensorboard/{series}").Reload().Scalars("cosine")
