import pytest

from tools.generate import ROOT, generated_files

FILES = generated_files()


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_generated_file_matches_the_models(path):
    up_to_date = path.read_text(encoding="utf-8") == FILES[path]
    assert up_to_date, "run `python -m tools.generate`"
