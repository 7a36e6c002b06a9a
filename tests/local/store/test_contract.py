"""What a folder and a real S3 server must both do."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from nasop.store import StoreError, ensure_bucket, honours_create, s3


def test_an_empty_store_has_nothing(store, tmp_path):
    assert store.get("a/b") is None
    assert store.keys("") == store.keys("a") == store.folders("") == []
    assert not store.download("a/b", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_put_replaces(store):
    store.put("a/b", b"one")
    store.put("a/b", b"two")
    assert store.get("a/b") == b"two"


@pytest.mark.parametrize("data", [b"", b"0123456789"])
def test_a_limit_gives_the_first_bytes(store, data):
    store.put("key", data)
    for limit in (None, 0, 1, 4, 10, 99):
        assert store.get("key", limit) == data[:limit]


@pytest.mark.parametrize("name", ["with space", "a+b=c&d?e#f", "100%25", "größe 模型", ".env.json"])
def test_odd_names_come_back_as_written(store, name):
    store.put(f"top/{name}/{name}", b"x")
    assert store.keys("top") == [f"top/{name}/{name}"]
    assert store.folders("top") == [name]
    assert store.get(f"top/{name}/{name}") == b"x"


@pytest.mark.parametrize("key", ["../x", "a/../../x", "/x", "a//b", ".", "a\0b", ".nasop-lock"])
def test_keys_cannot_leave_the_store(store, key):
    for call in (store.get, store.child, store.keys, lambda key: store.put(key, b"x")):
        with pytest.raises(StoreError, match="not a usable key"):
            call(key)


def test_create_leaves_an_existing_value(store):
    assert store.create("a/b", b"one")
    assert not store.create("a/b", b"one")
    assert not store.create("a/b", b"two")
    assert store.get("a/b") == b"one"


def test_one_of_several_racing_creates_wins(store):
    with ThreadPoolExecutor(4) as pool:
        for key in ("race/1", "race/2"):
            won = list(pool.map(store.create, [key] * 4, [b"0", b"1", b"2", b"3"]))
            assert won.count(True) == 1
            assert store.get(key) == b"%d" % won.index(True)


def test_listings_are_sorted_and_stay_within_their_folder(store):
    for key in ("a/z", "a/b/c", "a/b-c", "a/b.d/e", "a/b0", "ab/x", "top"):
        store.put(key, b"")
    assert store.keys("a") == ["a/b-c", "a/b.d/e", "a/b/c", "a/b0", "a/z"]
    assert store.keys("a", after="a/b0") == ["a/z"]
    assert store.keys("a", after="a/b-c") == ["a/b.d/e", "a/b/c", "a/b0", "a/z"]
    assert store.keys("a", after="a/b.d/e") == ["a/b/c", "a/b0", "a/z"]
    assert store.keys("a", after="0") == store.keys("a")
    assert store.keys("a", after="b") == []
    assert store.keys("top") == []
    assert store.folders("") == ["a", "ab"]
    assert store.folders("a") == ["b", "b.d"]


@pytest.mark.parametrize(
    "store", ["folder", "s3", pytest.param("minio", marks=pytest.mark.thorough)], indirect=True
)
def test_a_listing_goes_past_one_page(store):
    keys = [f"many/{number:04d}" for number in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.put, keys, [b""] * len(keys)))
    assert store.keys("many") == keys
    assert store.keys("many", after=keys[4]) == keys[5:]


def test_a_folder_is_not_a_key(store):
    store.put("a/b", b"x")
    assert store.get("a") is None
    assert store.get("a/b/c") is None
    store.delete(["a"])
    assert store.get("a/b") == b"x"


def test_a_child_sees_only_its_part(store):
    child = store.child("a/b")
    child.put("c/d", b"x")
    store.put("a/bc", b"y")
    assert child.url == f"{store.url}/a/b"
    assert child.keys("") == ["c/d"]
    assert store.get("a/b/c/d") == b"x"


def test_delete_takes_missing_keys_too(store):
    store.put("a/b/c", b"x")
    store.put("a/d", b"y")
    store.delete(["a/b/c", "never/there"])
    assert store.keys("") == ["a/d"]


def test_large_values_survive(store, tmp_path):
    data = random.Random(0).randbytes(s3.PART_BYTES + 1000)
    (tmp_path / "in").write_bytes(data)
    store.upload("uploaded", tmp_path / "in")
    store.put("put", data)
    assert store.get("uploaded") == data
    assert store.download("put", tmp_path / "new" / "out")
    assert (tmp_path / "new" / "out").read_bytes() == data


def test_local_trouble_in_a_transfer_names_the_file(store, tmp_path):
    with pytest.raises(StoreError, match=r"cannot read .*absent"):
        store.upload("key", tmp_path / "absent")
    store.put("key", b"x")
    (tmp_path / "taken").mkdir()
    with pytest.raises(StoreError, match="taken: it is a folder"):
        store.download("key", tmp_path / "taken")


def test_the_probe_for_create_leaves_nothing(store):
    ensure_bucket(store)
    assert honours_create(store)
    assert store.keys("") == []


def test_sizes_are_those_of_a_folders_keys(store):
    for key, size in {"a/one": 1, "a/b/none": 0, "ab": 5}.items():
        store.put(key, b"x" * size)
    assert store.sizes("a") == store.child("").sizes("a/") == {"a/one": 1, "a/b/none": 0}
    assert store.child("a").sizes("") == {"one": 1, "b/none": 0}
    store.copy("ab", "copy")
    assert sum(store.sizes("").values()) == (11 if store.url.startswith("s3:") else 6)
