import pytest

from tests.local.launcher.driver import Launcher


@pytest.fixture
def launch(tmp_path):
    launchers = []

    def launch(*arguments, **options):
        launchers.append(Launcher(tmp_path, arguments, **options))
        return launchers[-1]

    yield launch
    for launcher in launchers:
        launcher.close()
