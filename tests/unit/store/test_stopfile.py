import json
import os

import pytest

from nasop.store import FolderStore, StoreError
from nasop.store.stopfile import MAX_BYTES, StopFile, read_stop_file, write_stop_file

UNREADABLE = {
    b"": "empty",
    b" \r\n": "empty",
    b'{"stop": tr': "half-written",
    b'{"stop": false,}': "not JSON",
    b"\xff\x00\xfe": "not JSON",
    b"[true]": "a list",
    b"false": "a bare value",
    b"[" * 100_000: "nested too deeply",
    b" " * MAX_BYTES + b"{}": "larger than 1 MiB",
}


@pytest.fixture
def store(tmp_path):
    return FolderStore(tmp_path)


def read(store, data):
    store.put(".env.json", data)
    return read_stop_file(store)


def test_no_file_is_no_stop(store):
    assert read_stop_file(store) == StopFile(f"{store.url}/.env.json", False, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("key", ["REVIVE_STOP", "stop"])
@pytest.mark.parametrize("stop", [True, False])
def test_either_spelling_is_read_however_it_was_saved(store, encoding, key, stop):
    text = json.dumps({key: stop, "by": "Zoë"}, indent=2, ensure_ascii=False) + "\n"
    found = read(store, text.replace("\n", "\r\n").encode(encoding))
    assert (found.stop, found.problem) == (stop, None)


@pytest.mark.parametrize(
    ("document", "stop", "problem"),
    [
        ({"stop": "true"}, True, '"stop" is "true", not true or false: taken as a stop'),
        ({"REVIVE_STOP": 1}, True, "is 1, not true or false"),
        ({"stop": "false"}, False, "taken as no stop"),
        ({"stop": None}, False, "is null"),
        ({"stop": "later"}, None, "ignored"),
        ({"stop": [True]}, None, "a list"),
        ({"stop": "later", "REVIVE_STOP": True}, True, "ignored"),
        ({"Stop": True}, True, 'should be spelt "stop": taken as a stop'),
        ({"revive-stop": False}, False, 'should be spelt "REVIVE_STOP"'),
        ({"stpo": True}, False, 'did you mean "stop"?'),
    ],
)
def test_odd_content_is_reported(store, document, stop, problem):
    found = read(store, json.dumps(document).encode())
    assert found.stop is stop
    assert problem in found.problem


def test_one_true_spelling_is_enough_and_other_keys_are_no_problem(store):
    found = read(store, b'{"REVIVE_STOP": false, "stop": true, "LOG_DIR": "x", "debug": true}')
    assert (found.stop, found.problem) == (True, None)


@pytest.mark.parametrize(("data", "problem"), UNREADABLE.items(), ids=UNREADABLE.values())
def test_an_unreadable_file_is_reported_and_can_be_written_over(store, data, problem):
    found = read(store, data)
    assert found.stop is None
    assert problem in found.problem
    write_stop_file(store, True)
    assert read_stop_file(store) == StopFile(found.url, True)


@pytest.mark.parametrize(("make", "problem"), [(os.mkdir, "a folder"), (os.mkfifo, "not a file")])
def test_something_else_in_its_place_is_reported_and_can_be_written_over(store, make, problem):
    make(store.path / ".env.json")
    assert problem in read_stop_file(store).problem
    write_stop_file(store, True)
    assert read_stop_file(store).stop


def test_a_failing_store_is_reported(store, monkeypatch):
    def denied(*_):
        raise StoreError("access denied")

    monkeypatch.setattr(store, "get", denied)
    assert read_stop_file(store) == StopFile(f"{store.url}/.env.json", None, "access denied")


def test_clearing_clears_every_spelling_and_keeps_other_keys(store):
    store.put(".env.json", b'{"REVIVE_STOP": true, "stop": 1, "Stop": true, "LOG_DIR": "x"}')
    write_stop_file(store, False)
    expected = {"REVIVE_STOP": False, "stop": False, "LOG_DIR": "x"}
    assert json.loads(store.get(".env.json")) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"stop": true,}',
        '{\n  "LOG_DIR": "s3://a/#1"\n  "REVIVE_STOP": true\n}',
        "{'stop': True}",
        "{stop: yes}  // for Ann's demo",
        "{\u201cstop\u201d: true}",
        '{"stop": true',
        '{"stop" true}',
        '{"by": "Ann", "REVIVE_STOP"; true}',
        '{"stop"\uff1atrue}',
        '{\\"stop\\": true}',
        "'{\"stop\": true}'",
        '{"stop": false}\n{"stop": true}\n',
        '{"stop": true, "stop": false}',
        '[{"stop": true}]',
        "# pause\nexport REVIVE_STOP=1",
        "stop: true",
        "true",
        "STOP\n",
    ],
)
def test_a_stop_that_was_plainly_meant_stops_with_a_warning(store, text):
    found = read(store, text.encode())
    assert found.stop is True
    assert found.problem.endswith("; taken as a stop")


@pytest.mark.parametrize(
    "text",
    [
        '{\n// "stop": true\n}',
        '{/* to pause,\n"stop": true */}',
        "# stop: true",
        '{"help": "write stop: true here",}',
        '{"early": {"stop": true},}',
        '{"early_stop": true, "debug": true,}',
        '{"stop": "later", "stopTrials": [3, 1',
        '{"stop": 0.1,}',
        '{"on_error": "stop" true}',
        '{"words": ["stop", true],}',
        "do not stop",
    ],
)
def test_a_damaged_file_that_asks_for_no_stop_changes_nothing(store, text):
    found = read(store, text.encode())
    assert (found.stop, found.trials) == (None, frozenset())
    assert "not JSON" in found.problem


def test_nothing_of_a_damaged_file_is_lost_when_it_is_written_over(store):
    data = b'{"stop": true, "stopTrials": [3, 7,], "LOG_DIR": "x",}'
    assert read(store, data).trials == {3, 7}
    write_stop_file(store, False)
    assert read_stop_file(store) == StopFile(f"{store.url}/.env.json", False, None, {3, 7})
    assert store.get(".env.json.bak") == data


def test_a_private_file_stays_private_and_a_link_stays_one(store):
    shared = store.path / "shared.json"
    shared.write_text('{"token": "x",}')
    shared.chmod(0o600)
    (store.path / ".env.json").symlink_to(shared)
    write_stop_file(store, True)
    assert json.loads(shared.read_text()) == {"REVIVE_STOP": True}
    assert {path.stat().st_mode & 0o777 for path in (shared, store.path / ".env.json.bak")} == {
        0o600
    }
