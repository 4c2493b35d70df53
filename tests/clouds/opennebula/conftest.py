"""OPENNEBULA_SOURCE names a source tree of OpenNebula 7. Some tests need it to be built."""

import os
import shutil
from pathlib import Path

import pytest

from tests.clouds.opennebula.front_end import PROGRAMS, FrontEnd


@pytest.fixture(scope="session")
def source():
    if not (named := os.environ.get("OPENNEBULA_SOURCE")):
        pytest.skip("set OPENNEBULA_SOURCE to a source tree of OpenNebula 7")
    for program in ("ruby", "xmllint"):
        assert shutil.which(program), f"these tests need {program}"
    return Path(named).resolve()


@pytest.fixture(scope="session")
def built(source):
    for program in PROGRAMS.values():
        if not (source / program).exists():
            pytest.skip(f"{program} is not built in OPENNEBULA_SOURCE")
    return source


@pytest.fixture
def front_end(source, tmp_path):
    return FrontEnd(source, tmp_path)
