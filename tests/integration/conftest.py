import pytest


@pytest.fixture
def write(tmp_path):
    def write(text, name="fleet.jsonl"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write
