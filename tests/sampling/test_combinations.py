"""Property test: any combination of strata, groups, weights, required rows and targets."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from statistical import assert_close, get_seed

from densel import RepresentativeSampler, StratifiedSampler

FEATURES = ["a", "b", "c"]
TARGETS = [[], ["label"], ["amount"], ["label", "rare", "amount"]]
SIZE = 500


def make_table(seed):
    """Return rows whose features depend on their group's size, their stratum and their weight."""
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.lognormal(1, 0.7, 600)).astype(int)
    groups = rng.permutation(np.repeat(np.arange(600), sizes))
    strata = np.minimum(rng.geometric(0.3, 600), 12)[groups]
    noise = rng.normal(size=(5, len(groups)))
    table = pd.DataFrame({"group": groups, "stratum": strata, "c": noise[2]})
    table["a"], table["b"] = noise[0] + np.log(sizes[groups]), noise[1] + strata / 3
    table["weight"] = np.exp(table.c.clip(-2, 2) / 2) * (noise[3] > -1)
    table["amount"] = table.a + table.b + noise[4]
    table["label"] = table.amount > 3.5
    table["rare"] = np.where(np.arange(len(table)) < 5, "yes", "no")
    return table


def assert_means_close(table, indices, weights, table_weights, units):
    """Compare weighted means, by the standard error of as many random `units` of equal design."""
    values = table[[*FEATURES, "amount", "label"]].to_numpy(float)
    expected = np.average(values, axis=0, weights=table_weights)
    residuals = pd.DataFrame((values[indices] - expected) * weights[:, None])
    unit_sums = residuals.groupby(units[indices]).sum().to_numpy()
    standard_error = np.linalg.norm(unit_sums, axis=0) / weights.sum()
    actual = np.average(values[indices], axis=0, weights=weights)
    assert_close(actual, expected, standard_error, df=len(unit_sums) - 1)


def list_cases(flag_count):
    """Return every combination of flags, with the targets in rotation."""
    combinations = list(product([False, True], repeat=flag_count))
    return [
        (index, TARGETS[(index + index // 4 + shift) % 4], *flags)
        for shift in (0, 2)
        for index, flags in enumerate(combinations)
    ]


@pytest.mark.parametrize("sampler_class", [RepresentativeSampler, StratifiedSampler])
@pytest.mark.parametrize(("index", "targets", "strata", "groups", "weights", "keep"), list_cases(4))
def test_subset_has_requested_size_and_preserves_weighted_means(
    sampler_class, index, targets, strata, groups, weights, keep
):
    table = make_table(get_seed(index))
    required = table.b.nlargest(30).index.to_numpy() if keep else np.arange(0)
    sampler = sampler_class(size=SIZE, random_state=get_seed(index)).fit(
        table[FEATURES],
        table[targets] if targets else None,
        strata=table.stratum if strata else None,
        groups=table.group if groups else None,
        sample_weight=table.weight if weights else None,
        keep=required if keep else None,
    )
    indices = sampler.sample_indices_
    subset = table.iloc[indices]
    assert len(set(indices)) == SIZE and np.isin(required, indices).all()
    if groups:
        assert table.group.isin(subset.group).sum() == SIZE
    for name in {"label", "rare"}.intersection(targets) | ({"stratum"} if strata else set()):
        assert set(subset[name]) == set(table[name])
    units = table.group.to_numpy() if groups else np.arange(len(table))
    table_weights = table.weight if weights else None
    assert_means_close(table, indices, sampler.sample_weight_, table_weights, units)


@pytest.mark.parametrize(("index", "targets", "strata", "groups"), list_cases(2))
def test_split_parts_have_requested_sizes_and_preserve_means(
    index, targets, strata, groups, run_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = make_table(get_seed(index))
    table.assign(id=table.index).to_csv("in.csv", index=False)
    counts = [len(table) - 900, 400, 500]
    options = [f"--target {name}" for name in targets]
    options += ["--strata stratum" if strata else "", "--group group" if groups else ""]
    command = f"split in.csv --sizes {','.join(map(str, counts))} -o 0.csv 1.csv 2.csv"
    assert run_command(f"{command} {' '.join(options)} --seed {get_seed(index)}")[0] == 0
    parts = [pd.read_csv(f"{part}.csv") for part in range(3)]
    assert list(map(len, parts)) == counts
    assert sorted(pd.concat(parts).id) == table.index.tolist()
    if groups:
        assert sum(part.group.nunique() for part in parts) == 600
    units = table.group.to_numpy() if groups else np.arange(len(table))
    for part in parts:
        assert all(set(part[name]) == set(table[name]) for name in {"label", "rare"} & {*targets})
        assert_means_close(table, part.id.to_numpy(), np.ones(len(part)), None, units)
