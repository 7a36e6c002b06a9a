import gzip
import hashlib

import numpy as np
import pytest
from sklearn.datasets import load_digits

from nasop.api.datasets import DATASETS, DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.spec import Data
from nasop_trial.data import load_dataset, load_test
from nasop_trial.data.files import cache_folder
from nasop_trial.data.idx import IMAGES, LABELS, TEST_IMAGES
from nasop_trial.errors import Invalid
from tests.unit.data.files import idx_bytes, in_file_order, write_idx


def load(folder, **fields):
    return load_dataset(Data(name="MNIST", path=str(folder), **fields))


def numbers(samples):
    return samples.inputs[:, 0, 0, 0].tolist()


def test_digits_are_those_of_scikit_learn():
    images, labels = in_file_order(load_dataset(Data(name="digits")))
    expected = load_digits()
    assert np.array_equal(images[:, 0], expected.images)
    assert np.array_equal(labels, expected.target)
    assert len(labels) == DATASETS["digits"].train_size


def test_the_split_parts_the_samples_and_keeps_their_labels(tmp_path):
    write_idx(tmp_path)
    dataset = load(tmp_path, validation=0.2)
    assert dataset.validation.inputs.shape == (10, 1, 28, 28)
    assert sorted(numbers(dataset.train) + numbers(dataset.validation)) == list(range(50))
    for part in (dataset.train, dataset.validation):
        assert part.targets.tolist() == [number % 10 for number in numbers(part)]


def test_the_split_depends_on_the_seed_alone_and_never_changes(tmp_path):
    write_idx(tmp_path)
    # Stored runs rely on this: another order would move validation samples into training.
    assert numbers(load(tmp_path, seed=0).validation) == [24, 12, 36, 19, 42]
    assert numbers(load(tmp_path, seed=1).validation) != [24, 12, 36, 19, 42]


def test_the_digest_follows_the_contents_and_not_the_packing(tmp_path):
    write_idx(tmp_path / "packed")
    write_idx(tmp_path / "other", samples=51)
    unpacked = tmp_path / "torchvision/MNIST/raw"
    unpacked.mkdir(parents=True)
    for file in (tmp_path / "packed").iterdir():
        (unpacked / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    digest = load(tmp_path / "packed").digest
    assert load(tmp_path / "torchvision").digest == digest
    assert load(tmp_path / "other").digest != digest


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        (IMAGES, lambda packed: packed[:500], "truncated or damaged"),
        (IMAGES, lambda packed: gzip.decompress(packed)[:500], "truncated: it has 484 bytes"),
        (IMAGES, lambda _: b"<html>", "not an IDX file of images"),
        (IMAGES, lambda _: b"", "not an IDX file of images"),
        (IMAGES, lambda _: idx_bytes(np.zeros((50, 8, 8))), r"are \(8, 8\), not \(28, 28\)"),
        (LABELS, lambda _: idx_bytes(np.zeros(49)), "50 inputs but 49 targets"),
        (LABELS, lambda _: idx_bytes(np.full(50, 26)), 'label "26" is not one of the 10 classes'),
    ],
)
def test_a_wrong_file_is_named(tmp_path, name, damage, words):
    write_idx(tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(Invalid, match=words) as caught:
        load(tmp_path)
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(("text", "words"), [("1,2,3", "3 columns"), ("a,b", "not a table")])
def test_a_wrong_digits_file_is_named(tmp_path, text, words):
    (tmp_path / "digits.csv").write_text(text)
    with pytest.raises(Invalid, match=words):
        load_dataset(Data(name="digits", path=str(tmp_path)))


def test_the_cache_follows_xdg_unless_it_is_named(monkeypatch, tmp_path):
    monkeypatch.delenv("NASOP_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "nasop"
    monkeypatch.setenv("NASOP_CACHE", str(tmp_path / "named"))
    assert cache_folder() == tmp_path / "named"


def test_the_digest_is_that_of_earlier_releases(tmp_path):
    write_idx(tmp_path)
    images, labels = (gzip.decompress((tmp_path / name).read_bytes()) for name in (IMAGES, LABELS))
    assert load(tmp_path).digest == f"sha256:{hashlib.sha256(images[16:] + labels[8:]).hexdigest()}"


def test_the_test_set_is_optional_and_trials_do_not_read_it(tmp_path):
    write_idx(tmp_path)
    data = Data(name="MNIST", path=str(tmp_path))
    assert not load_dataset(data).info.has_test
    assert load_test(data) is None
    write_idx(tmp_path, samples=7, test=True)
    assert numbers(load_test(data)) == list(range(7))
    (tmp_path / TEST_IMAGES).write_bytes(b"damaged")
    assert load_dataset(data).info.has_test


def test_a_named_test_set_is_checked_before_the_search(tmp_path):
    write_idx(tmp_path / "train")
    write_idx(tmp_path / "test", samples=7, test=True)
    data = Data(path=str(tmp_path / "train"), test=str(tmp_path / "test"))
    assert load_test(data).targets.tolist() == list(range(7))
    (tmp_path / "test" / TEST_IMAGES).write_bytes(idx_bytes(np.zeros((7, 8, 8))))
    with pytest.raises(Invalid, match=r"\[1, 8, 8\], but those of the training set"):
        load_dataset(data)


def test_any_folder_of_idx_files_is_a_dataset(tmp_path):
    (tmp_path / "letters-train-images.idx3-ubyte").write_bytes(idx_bytes(np.zeros((9, 5, 7))))
    (tmp_path / "letters-train-labels.idx1-ubyte").write_bytes(idx_bytes(np.arange(9) % 3 + 1))
    dataset = load_dataset(Data(path=str(tmp_path)))
    assert dataset.info == DatasetInfo((1, 5, 7), 3, "classification", has_test=False)
    assert dataset.names == {"classes": ["1", "2", "3"]}
    assert in_file_order(dataset)[1].tolist() == [0, 1, 2] * 3

    with pytest.raises(SpecError, match=r"outputs: is 4, but .* shape: \[1, 5, 7\], outputs: 3"):
        load_dataset(Data(path=str(tmp_path), outputs=4))
    write_idx(tmp_path)
    with pytest.raises(Invalid, match="has both"):
        load_dataset(Data(path=str(tmp_path)))


@pytest.mark.parametrize(
    ("file", "path", "words"),
    [
        ("a.csv", "gone", "spec.data.path: there is nothing in .*gone"),
        ("a.csv", "", "is a folder; name a file in it, such as a.csv"),
        ("a.xlsx", "a.xlsx", "is a workbook"),
        ("a.sav", "a.sav", "cannot tell what .*a.sav holds"),
    ],
)
def test_what_is_no_dataset_is_refused(tmp_path, file, path, words):
    (tmp_path / file).write_text("?")
    with pytest.raises(Invalid, match=words):
        load_dataset(Data(path=str(tmp_path / path)))
