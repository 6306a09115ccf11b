from itertools import count
from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes, and returns the path."""
    numbers = count(1)

    def save(content, name=None):
        path = tmp_path / (name or f"file{next(numbers)}.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def shared():
    folder = Path(__file__).parents[3] / "shared"
    if not folder.is_dir():
        pytest.skip("the public data sets and other programs' draws in ../shared are absent")
    return folder
