import json
from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves text, bytes or JSON under a relative path, so that messages can be compared whole."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = Path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def samples():
    folder = Path(__file__).resolve().parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sample exports are not beside this checkout")
    return folder
