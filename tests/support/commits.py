"""Another commit's source, to run beside the working tree's."""

import subprocess
from pathlib import Path

WORKING_TREE = Path(__file__).resolve().parents[2]
RELEASED = "3ae7e49"


def unpacked(commit, folder):
    """The folder that now holds that commit."""
    source = Path(folder) / "source"
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=WORKING_TREE)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return source
