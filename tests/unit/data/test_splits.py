"""Stratified, grouped and time-ordered splits, and folds."""

import numpy as np
import pytest

from nasop.api.data import Data
from nasop.api.datasets import check_data
from nasop.api.errors import SpecError
from nasop_trial.data import load_dataset, load_test
from nasop_trial.data.splits import choose_split
from nasop_trial.errors import Invalid
from nasop_trial.shuffle import permutation

DRAWS = np.random.RandomState(0)
LABELS = DRAWS.permutation(np.repeat([0, 1, 2], [900, 80, 20]))
KEYS = DRAWS.geometric(0.02, size=1000)  # some are common, and some are rare


def table(**fields):
    return Data(path="rows.csv", target="y", **fields)


def folds_of(keys=None, labels=LABELS, **fields):
    split = choose_split(table(**fields), labels, keys)
    return [split.rows(fold) for fold in range(split.folds)]


def test_without_the_new_fields_the_split_is_the_released_one():
    [(train, validation)] = folds_of(seed=3)
    assert [*validation, *train] == permutation(1000, "split", 3).tolist()
    assert len(validation) == 100


@pytest.mark.parametrize("seed", range(3))
def test_a_stratified_split_gives_each_class_its_share(seed):
    [(train, validation)] = folds_of(stratify=True, seed=seed)
    assert np.bincount(LABELS[validation]).tolist() == [90, 8, 2]
    assert sorted([*train, *validation]) == list(range(1000))
    assert {*validation} != {*folds_of(stratify=True, seed=seed + 1)[0][1]}
    for _, validation in folds_of(stratify=True, seed=seed, folds=5):
        assert np.bincount(LABELS[validation]).tolist() == [180, 16, 4]


@pytest.mark.parametrize("fields", [{}, {"stratify": True}, {"group": "g"}])
def test_each_sample_is_held_out_in_exactly_one_fold(fields):
    folds = folds_of(KEYS if "group" in fields else None, folds=3, **fields)
    assert sorted(row for _, validation in folds for row in validation) == list(range(1000))
    for train, validation in folds:
        assert sorted([*train, *validation]) == list(range(1000))
        assert len(validation) == pytest.approx(333, abs=20)


@pytest.mark.parametrize("folds", [None, 4])
@pytest.mark.parametrize("stratify", [None, True])
def test_a_group_is_never_on_both_sides(folds, stratify):
    for train, validation in folds_of(KEYS, group="g", folds=folds, stratify=stratify):
        assert not {*KEYS[train]} & {*KEYS[validation]}
        assert len(validation) == pytest.approx(250 if folds else 100, abs=25)


@pytest.mark.parametrize("seed", range(3))
def test_stratified_groups_spread_a_rare_class_over_the_folds(seed):
    groups = np.arange(1000) // 10
    labels = ((groups < 5) & (np.arange(1000) % 10 == 0)).astype(int)
    folds = folds_of(groups, labels, group="g", stratify=True, folds=5, seed=seed)
    assert [labels[validation].sum() for _, validation in folds] == [1] * 5


@pytest.mark.parametrize("folds", [None, 4])
def test_all_that_is_trained_on_is_earlier_than_what_is_held_out(folds):
    found = folds_of(KEYS, time="t", folds=folds)
    for train, validation in found:
        assert KEYS[train].max() < KEYS[validation].min()
        assert len(train) == (KEYS[validation].min() > KEYS).sum()
        assert len(validation) == pytest.approx(200 if folds else 100, abs=20)
    assert sum(map(len, found[-1])) == 1000


def test_a_time_that_most_rows_share_leaves_no_fold_empty():
    times = np.array([0] * 3 + [1] * 2 + [2] * 1 + [3] * 994)
    assert [len(held) for _, held in folds_of(times, time="t", folds=3)] == [2, 1, 994]


@pytest.mark.parametrize(
    ("keys", "fields", "message"),
    [
        (KEYS * 0, {"group": "g"}, "data.group: needs at least 2 groups, and rows.csv has 1"),
        (KEYS % 3, {"group": "g", "folds": 4}, "data.folds: needs at least 4 groups"),
        (KEYS % 3, {"time": "t", "folds": 3}, "data.folds: needs at least 4 different times"),
        (np.arange(1000).clip(0, 1), {"time": "t"}, "data.time: leaves too few of the 1000"),
    ],
)
def test_data_that_cannot_be_split_so_is_refused(keys, fields, message):
    with pytest.raises(SpecError, match=message):
        folds_of(keys, **fields)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (table(folds=3, validation=0.2), "data.validation: has no effect"),
        (table(time="t", stratify=True), "data.stratify: does not go with data.time"),
        (table(group="y"), 'data.group: "y" is the target'),
        (table(task="regression", stratify=True), "data.stratify: is for classification"),
        (Data(name="digits", group="g"), "data.group: has no effect on digits"),
        (Data(name="digits", positive=1), "data.positive: is for two classes"),
    ],
)
def test_fields_that_contradict_each_other_are_refused_offline(data, message):
    with pytest.raises(SpecError, match=message):
        check_data(data)


def sales(rows=40):
    """In no order. A row's size and price are its day, counted from 20 December."""
    days = np.random.RandomState(0).permutation(rows).tolist()
    dates = (np.datetime64("2023-12-20") + days).tolist()
    lines = (f"{d:%d/%m/%Y},{n},shop {n % 8},{n},{n}.5" for n, d in zip(days, dates, strict=True))
    return "sold,day,shop,size,price\n" + "\n".join(lines)


def features_of(dataset):
    return [feature["name"] for feature in dataset.names["features"]]


@pytest.mark.parametrize("column", ["sold", "day"])
def test_a_table_is_ordered_by_its_dates_or_numbers_which_are_no_feature(saved, column):
    dataset = load_dataset(saved(sales(), time=column))
    assert dataset.validation.targets.ravel().tolist() == [36.5, 37.5, 38.5, 39.5]
    assert {*features_of(dataset)} == {"sold", "day", "shop", "size"} - {column}
    assert features_of(load_dataset(saved(sales(), time=column, features=[column]))) == [column]


def test_a_table_is_grouped_by_its_column_although_some_rows_lack_a_target(saved):
    dataset = load_dataset(saved(sales().replace(",7.5", ","), group="Shop", validation=0.25))
    parts = dataset.train, dataset.validation
    trained, held_out = ({*(part.targets.ravel() // 1 % 8)} for part in parts)
    assert (len(trained), len(held_out), len(trained | held_out)) == (6, 2, 8)
    assert "shop" not in features_of(dataset)


def test_a_numbered_group_is_one_however_joined_files_spell_it(saved):
    rows = (f"{form.format(n)},{n},1.5\n" for form in ("{}", "{}.0", "00{}") for n in range(10))
    dataset = load_dataset(saved("shop,size,price\n" + "".join(rows), group="shop", validation=6))
    assert not {*dataset.train.inputs.ravel()} & {*dataset.validation.inputs.ravel()}


@pytest.mark.parametrize(
    ("row", "fields", "message"),
    [
        ("01/01/2024,1,,1,1", {"group": "shop"}, 'row 42, column "shop": the cell is empty'),
        ("NA,1,shop 1,1,1", {"time": "sold"}, 'row 42, column "sold": "NA" has no time'),
        ("", {"time": "shop"}, "is not a date"),
        ("", {"group": "shops"}, 'spec.data.group: .* has no column "shops"'),
    ],
)
def test_a_row_without_its_group_or_time_is_refused(saved, row, fields, message):
    with pytest.raises(Invalid, match=message):
        load_dataset(saved(f"{sales()}\n{row}", **fields))


def test_dates_without_separators_are_times_only_if_the_year_comes_first(saved):
    def table(form):
        rows = (f"{form.format(day=day)},{day},{day}.5" for day in range(1, 29))
        return saved("sold,size,price\n" + "\n".join(rows), time="sold")

    assert load_dataset(table("201202{day:02}"))
    with pytest.raises(Invalid, match='"01022024" looks like a date that ends with its year'):
        load_dataset(table("{day:02}022024"))


@pytest.mark.parametrize("fields", [{}, {"group": "shop"}, {"time": "day"}])
@pytest.mark.parametrize("folds", [None, 3])
def test_a_gap_is_filled_from_the_training_part_of_its_own_fold(saved, fields, folds):
    rows = (f"{n},shop {n % 8},{n * n if n % 5 else ''},{n}.5" for n in range(41))
    content, test = "day,shop,size,price\n" + "\n".join(rows), "size,price\nNA,1.5\n"
    data, fills = saved(content, test, features=["size"], folds=folds, **fields), set()
    for fold in range(folds or 1):
        dataset = load_dataset(data, fold=fold)
        sizes, is_gap = dataset.train.inputs.T
        fills.add(median := np.median(sizes[is_gap == 0]))
        for part in dataset.train, dataset.validation, load_test(data, fold=fold):
            assert {*part.inputs[part.inputs[:, 1] == 1, 0]} <= {median}
        assert dataset.names["features"][0]["fill"] == median
    assert len(fills) > 1 or not folds
