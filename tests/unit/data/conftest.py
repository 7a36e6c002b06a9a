import pytest

from nasop.api.data import Data


@pytest.fixture
def saved(tmp_path):
    def save(content, test=None, **fields):
        file = tmp_path / "houses.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        if test is not None:
            (tmp_path / "test.csv").write_text(test, encoding="utf-8")
            fields["test"] = str(tmp_path / "test.csv")
        return Data(path=str(file), **{"target": "price"} | fields)

    return save
