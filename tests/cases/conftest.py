from itertools import count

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
