"""Strata, groups, weights, targets and required rows in `densel reduce` and `densel split`."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panel_data import make_panel

from densel.cli import main
from densel.tables import scanning
from densel.tables.formats import base

OUTPUT_PATHS = "a.csv", "b.parquet", "c.csv.gz"
SPLIT_COMMAND = f"split in.csv --sizes 70%,15%,15% -o {' '.join(OUTPUT_PATHS)}"


@pytest.fixture(params=["in memory", "streamed"])
def table(request, tmp_path, monkeypatch):
    """Write panel data to in.csv in a temporary working directory, and return it."""
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(scanning, "MAX_IN_MEMORY_BYTES", 2**16)
        monkeypatch.setattr(base, "CHUNK_BYTES", 2**16)
    frame = make_panel(300).round(4)
    days = pd.to_timedelta(np.random.default_rng(0).integers(200, size=len(frame)), "D")
    frame = frame.assign(day=(pd.Timestamp("2026-01-01") + days).strftime("%d.%m.%Y"))
    frame.insert(0, "id", np.arange(len(frame)))
    frame.to_csv("in.csv", index=False)
    return frame


def read_table(path):
    return pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path)


@pytest.mark.parametrize("method", ["representative", "random"])
def test_reduce_combines_strata_weights_and_multiple_targets(table, run_command, method):
    options = "--target late --target amount --strata region --weighted-by weight --weights w"
    assert run_command(f"reduce in.csv {options} --size 300 --method {method} -o out.csv")[0] == 0
    subset = read_table("out.csv")
    shares = table.region.value_counts() * 300 / len(table)
    assert (subset.region.value_counts() - shares).abs().max() < 1
    expected_rate = np.average(table.late, weights=table.weight)
    assert np.average(subset.late, weights=subset.w) == pytest.approx(expected_rate)


def test_reduce_selects_whole_groups(table, run_command):
    status, stdout, _ = run_command(
        "reduce in.csv --target amount --group user --size 300 -o out.csv"
    )
    assert status == 0 and "groups, whole" in stdout
    assert (
        read_table("out.csv").id.tolist()
        == table.id[table.user.isin(read_table("out.csv").user)].tolist()
    )


@pytest.mark.parametrize("earlier_path", ["old.csv", "old.parquet", "old.xlsx", "old.arff"])
def test_keep_accepts_earlier_output_in_any_format(table, run_command, earlier_path):
    table[:2000].to_csv("first.csv", index=False)
    common_options = "--target late --method random"
    for name in (earlier_path, "plain.csv"):
        assert (
            run_command(f"reduce first.csv {common_options} --size 100 --weights w -o {name}")[0]
            == 0
        )
    assert (
        run_command(
            f"reduce in.csv {common_options} --size 150 --keep {earlier_path} --seed 1 -o new.csv"
        )[0]
        == 0
    )
    assert (
        len(read_table("new.csv")) == 150
        and read_table("plain.csv").id.isin(read_table("new.csv").id).all()
    )


def test_keep_matches_duplicates_by_count_and_reports_unmatched_row(table, run_command):
    pd.DataFrame({"x": [1, 1, 1, 2] * 5, "y": list("aaab") * 5}).to_csv(
        "duplicates.csv", index=False
    )
    Path("old.csv").write_text("x,y\n2,b\n2.0,b\n2,b\n")
    command = "reduce duplicates.csv --target y --size 4 --keep old.csv -o new.csv"
    assert run_command(command)[0] == 0 and read_table("new.csv").y.tolist().count("b") == 3
    Path("old.csv").write_text("x,y\n2,b\n3,b\n")
    status, _, errors = run_command(command)
    assert status == 1 and "Row 3 of old.csv is not in the input" in errors


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--target late",
        "--target amount --strata region",
        "--target late --target region",
        "--target late --group user",
        "--group user --strata region",
        "--time day",
    ],
)
def test_split_assigns_each_row_to_exactly_one_part(table, run_command, options):
    assert run_command(f"{SPLIT_COMMAND} {options}")[0] == 0
    parts = [read_table(path) for path in OUTPUT_PATHS]
    assert sorted(pd.concat(parts).id) == table.id.tolist()
    for part, share in zip(parts, (0.7, 0.15, 0.15), strict=True):
        # Days and groups are indivisible, which limits the precision in small strata.
        is_coarse = "time" in options or "user --strata" in options
        assert len(part) == pytest.approx(share * len(table), abs=20 if is_coarse else 1)
        for name in (name for name in ("late", "region") if name in options):
            class_counts = part[name].astype(str).value_counts()
            errors = class_counts - table[name].astype(str).value_counts() * share
            assert errors.abs().max() < (10 if "group" in options else 2)
    if "group" in options:
        assert sum(part.user.nunique() for part in parts) == 300
    if "time" in options:
        a, b, c = (pd.to_datetime(part.day, dayfirst=True) for part in parts)
        assert a.max() < b.min() and b.max() < c.min()


def test_failed_split_writes_no_output(table, run_command):
    status, _, errors = run_command("split in.csv --target late --sizes 80%,20% -o a.csv b.libsvm")
    assert status == 1 and "libsvm holds only numbers" in errors
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("split in.csv --sizes 70%,20% -o a.csv b.csv", "add up to 90.0%"),
        ("split in.csv --sizes 70%,30% -o a.csv", "as many outputs"),
        ("split in.csv --sizes 70%,30% -o a.csv a.csv", "named twice"),
        ("split in.csv --sizes 70%,30% -o a.csv in.csv", "never overwrites"),
        ("split in.csv --sizes 5,5 -o a.csv b.csv", "add up to 10 rows"),
        (f"{SPLIT_COMMAND} --time day --group user", "cannot be combined with --group"),
        (f"{SPLIT_COMMAND} --group late", "2 groups are too few for 3 parts"),
        ("reduce in.csv --target late --strata region --method cnn -o a.csv", "requires --method"),
        ("reduce in.csv --target late --target a --within 0.1 -o a.csv", "cannot be combined with"),
        ("reduce in.csv --target late --target late -o a.csv", "named twice"),
        ("reduce in.csv --target late --weighted-by a -o a.csv", "The weight in row"),
    ],
)
def test_invalid_options_fail_without_writing_output(table, run_command, command, message):
    status, _, errors = run_command(command)
    assert status and message in errors and not Path("a.csv").exists()


def test_report_supports_groups_and_sample_weights(table, run_command):
    options = "--target late --group user --weighted-by weight --models linear --ignore day"
    assert run_command(f"reduce in.csv {options} -o out.csv --report out.html")[0] == 0
    assert "Is it faithful?" in Path("out.html").read_text(encoding="utf-8")


def test_documented_recipes_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
    namespace = {}
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(block, namespace)
        else:
            assert all(main(shlex.split(line)[1:]) == 0 for line in block.splitlines())
    assert read_table("november.csv").id.isin(read_table("december.csv").id).all()
    assert len(read_table("fixture.csv").groupby(["region", "plan"])) == 6
