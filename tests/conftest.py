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
        pytest.skip("needs real data: point STIEFEL_DATA at a folder laid out as docs/speed.md describes")
    return Path(folder)
