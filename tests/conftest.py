import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("STIEFEL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: point STIEFEL_DATA at a folder laid out as docs/evidence.md describes")
    return Path(folder)


@pytest.fixture
def stiefel(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, from an empty folder."""
    from stiefel_torch.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, **changes):
        """Keywords become --set, with __ for a dot. Returns standard output, or a failure's one line."""
        options = [part for key, value in changes.items() for part in ("--set", f"{key.replace('__', '.')}={value}")]
        monkeypatch.setattr("sys.argv", ["stiefel", *map(str, arguments), *options])
        with pytest.raises(SystemExit) as stop:
            main()
        output, run.errors = capsys.readouterr()
        assert bool(stop.value.code) == fails, run.errors
        if not fails:
            return output
        lines = [
            line for line in run.errors.splitlines() if not line.endswith(" done)") and not line.startswith("    ")
        ]
        assert len(lines) == 1, lines
        return lines[0]

    return run


@pytest.fixture(scope="session")
def small_file(tmp_path_factory):
    """Returns of 12 simulated stocks over 260 days, with a strong one-day reversal."""
    import numpy as np

    from stiefel_torch.data.simulated import simulate_market

    path = tmp_path_factory.mktemp("data") / "returns.csv"
    simulate_market(12, 260, weights=np.array([-0.3])).to_csv(path)
    return path
