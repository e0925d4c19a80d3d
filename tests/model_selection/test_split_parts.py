"""Sizes and class coverage of the parts of a split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densel import RepresentativeSplit

INPUTS = Path(__file__).parent / "inputs"


@pytest.fixture(params=range(3))
def split_file(request, run_command, tmp_path, monkeypatch):
    """Run `densel split` with one of three seeds, and return the parts and standard error."""
    monkeypatch.chdir(tmp_path)

    def run_split(path, sizes, options):
        outputs = [f"part{index}.csv" for index in range(sizes.count(",") + 1)]
        command = f"split {path} --sizes {sizes} {options} --seed {request.param}"
        status, _, errors = run_command(f"{command} -o {' '.join(outputs)}")
        assert status == 0, errors
        return [pd.read_csv(output) for output in outputs], errors

    return run_split


@pytest.mark.parametrize("scale", [1, 10])
def test_remainders_are_carried_across_strata_of_few_groups(split_file, scale):
    pd.concat([pd.read_csv(INPUTS / "schools.csv")] * scale).to_csv("in.csv", index=False)
    (train, test), _ = split_file("in.csv", "80%,20%", "--group school --strata district")
    assert (len(train), len(test)) == (252 * scale, 63 * scale)
    assert not set(train.school) & set(test.school)
    assert train.district.nunique() == 20


def test_rows_outside_dominant_group_are_divided_among_other_parts(split_file):
    parts, _ = split_file(INPUTS / "dominant_group.csv", "60%,20%,20%", "--group user")
    assert list(map(len, parts)) in ([90, 6, 4], [90, 4, 6])


@pytest.mark.parametrize(
    ("group_sizes", "sizes", "expected"),
    [
        ([400] + [10] * 10, "70%,15%,15%", [400, 50, 50]),
        ([400] + [1] * 100, "15%,70%,15%", [50, 400, 50]),
        ([30] * 3 + [1] * 10, "60%,20%,20%", [60, 30, 10]),
        ([50, 49, 1], "34%,33%,33%", [50, 49, 1]),
    ],
)
def test_part_sizes_are_the_nearest_that_groups_allow(split_file, group_sizes, sizes, expected):
    users = np.repeat(np.arange(len(group_sizes)), group_sizes)
    pd.DataFrame({"user": users, "x": np.sin(np.arange(len(users)))}).to_csv("in.csv", index=False)
    parts, _ = split_file("in.csv", sizes, "--group user")
    assert sorted(map(len, parts)) == sorted(expected)


@pytest.mark.parametrize("sizes", ["60%,20%,20%", "20%,20%,60%"])
def test_first_part_gets_every_class(split_file, sizes):
    parts, errors = split_file(INPUTS / "two_row_classes.csv", sizes, "--target label")
    assert parts[0].label.nunique() == 7
    assert sorted(map(len, parts)) == [14, 15, 43]
    assert "part1.csv has no row of class 'rare" in errors


def test_each_part_gets_a_class_that_has_enough_groups(split_file):
    path = INPUTS / "rare_positive_groups.csv"
    parts, errors = split_file(path, "80%,10%,10%", "--target label --group patient")
    assert [len(part) for part in parts] == [144, 18, 18]
    assert [sum(part.label == "ill") for part in parts] == [6, 3, 3]
    assert not errors


def test_class_of_one_group_goes_to_the_first_part_with_a_warning(split_file):
    table = pd.read_csv(INPUTS / "rare_positive_groups.csv")
    table.assign(second=np.where(table.patient == 30, "yes", "no")).to_csv("in.csv", index=False)
    options = "--target label --target second --group patient"
    (first, second), errors = split_file("in.csv", "30%,70%", options)
    assert (len(first), len(second)) == (54, 126) and "yes" in set(first.second)
    assert "part1.csv has no row of class 'yes' of the target column 'second'" in errors


def test_table_without_usable_features_is_stratified(split_file):
    parts, _ = split_file(INPUTS / "text_and_label.csv", "80%,20%", "--target label")
    assert [part.label.value_counts().tolist() for part in parts] == [[16, 16], [4, 4]]


def test_splitter_trains_on_classes_of_one_row():
    X, y = np.arange(100.0)[:, None], np.maximum(np.arange(100) - 91, 0)
    with pytest.warns(UserWarning, match="The test set has no row of class"):
        splits = list(RepresentativeSplit(5, 0.4, random_state=0).split(X, y))
    assert all(len(test) == 40 and len(set(y[train])) == 9 for train, test in splits)


@pytest.mark.parametrize(("test_size", "expected"), [(0.07, 7), (0.071, 8), (np.float32(0.1), 10)])
def test_fraction_is_rounded_up_without_floating_point_error(test_size, expected):
    _, test = next(RepresentativeSplit(test_size=test_size).split(np.arange(100.0)[:, None]))
    assert len(test) == expected
