import pytest

from tests.local.laptop import Laptop
from tests.release import pinned


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    """A folder that, on PYTHONPATH, puts the release in the place of this checkout."""
    folder = tmp_path_factory.mktemp("released")
    pinned.unpack_wheel(folder)
    return folder


@pytest.fixture
def laptop(tmp_path):
    """Its store holds the release's runs."""
    pinned.unpack_files(tmp_path)
    with Laptop(tmp_path) as made:
        yield made
