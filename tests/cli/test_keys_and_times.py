"""Keys stay distinct and times stay in order, in every format, in memory and streamed."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from densel.cli.arguments import parse_arguments
from densel.cli.loading import build_fit_params, load_evaluation_data, read_input_table
from densel.preprocessing.encoding import encode_table
from densel.preprocessing.inference import NoFeaturesError
from densel.tables import scanning
from densel.tables.formats import base
from densel.tables.formats.excel import write_sheet
from densel.tables.row_matching import find_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LONG_KEY = 1_234_567_890_123_456_789
KEY_PAIRS = [
    ("31.1", "31.10"),
    ("7", "007"),
    ("1000", "1e3"),
    ("1000", "1,000"),
    (str(LONG_KEY), str(LONG_KEY + 1)),
    ("2024-01-05", "2024-01-05 00:00:00"),
    ("1/2/2024", "01/02/2024"),
]


@pytest.fixture(autouse=True, params=["in_memory", "streamed"])
def storage_mode(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(scanning, "MAX_IN_MEMORY_BYTES", 512)
        monkeypatch.setattr(base, "CHUNK_BYTES", 1024)


def write_table(path, **columns):
    """Write the columns and a feature `x` that identifies the row."""
    table = pa.table(columns)
    table = table.append_column("x", [np.arange(len(table)) + 0.5])
    if path.endswith(".parquet"):
        pq.write_table(table, path)
    elif path.endswith(".xlsx"):
        with open(path, "wb") as file:
            write_sheet([table.column_names, *zip(*table.to_pydict().values(), strict=True)], file)
    else:
        table.to_pandas().to_csv(path, index=False)


def load_table(arguments):
    return read_input_table(parse_arguments(f"reduce {arguments} --jobs 1 -o out.csv".split()))


def get_labels(table):
    return pd.concat([y for _, y in table])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("pair", KEY_PAIRS)
def test_distinct_text_in_different_files_stays_distinct(pair, suffix):
    for name, key in zip("ab", pair, strict=True):
        write_table(f"{name}.{suffix}", **dict.fromkeys(["y", "z", "s", "g"], [key] * 60))
    table = load_table(f"a.{suffix} b.{suffix} --target y --target z --strata s --group g")
    fit_params = build_fit_params(table)
    for keys in (
        get_labels(table),
        *fit_params.extra_targets,
        fit_params.strata.s,
        fit_params.groups.g,
    ):
        assert pd.factorize(keys)[0].tolist() == [0] * 60 + [1] * 60


@pytest.mark.parametrize("task", ["auto", "classification"])
def test_labels_that_collide_outside_the_sample_stay_distinct(task):
    labels = [*map(str, range(1500)), "007", *map(str, range(1500, 1700))]
    write_table("in.csv", y=labels, z=labels)
    table = load_table(f"in.csv --target y --target z --task {task}")
    assert (
        get_labels(table).nunique()
        == build_fit_params(table).extra_targets[0].nunique()
        == len(labels)
    )


def test_numeric_targets_stay_numbers():
    amounts = ["2.5", "2.50", *(f"{index / 7:.3f}" for index in range(198))]
    write_table("in.csv", y=["1", "1.0", "2", "2.0"] * 50, z=amounts)
    for names in (["y", "z"], ["z", "y"]):
        table = load_table("in.csv --target {} --target {}".format(*names))
        targets = dict(
            zip(names, [get_labels(table), *build_fit_params(table).extra_targets], strict=True)
        )
        assert targets["y"].tolist() == [1, 1, 2, 2] * 50
        assert targets["z"].tolist() == list(map(float, amounts))


@pytest.mark.parametrize("data_type", [pa.int64(), pa.uint64(), pa.decimal128(22, 2)])
def test_long_parquet_keys_with_nulls_stay_distinct(data_type):
    keys = pa.array([LONG_KEY, LONG_KEY + 1, None] * 40).cast(data_type)
    write_table("in.parquet", s=keys, g=keys)
    fit_params = build_fit_params(load_table("in.parquet --strata s --group g"))
    for column in (fit_params.strata.s, fit_params.groups.g):
        assert pd.factorize(column)[0].tolist() == [0, 1, -1] * 40


def test_equal_decimals_of_different_scales_are_one_group():
    write_table("a.parquet", g=[Decimal("1.5"), Decimal("10.0")])
    write_table("b.parquet", g=[Decimal("1.50"), Decimal("10.00")])
    groups = build_fit_params(load_table("a.parquet b.parquet --group g")).groups
    assert groups.g.tolist() == ["1.5", "10"] * 2


def test_long_arff_keys_stay_distinct():
    header = "@relation r\n@attribute g numeric\n@attribute x numeric\n@data\n"
    Path("in.arff").write_text(header + "9900000000000000001,1\n9900000000000000002,2\n")
    assert build_fit_params(load_table("in.arff --group g")).groups.g.nunique() == 2


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2", "3", "unknown", None], "numbers"),
        (["31.1", "31.10", "32.5"], "numbers"),
        ([*map(str, range(20)), "other"], "categories"),
        (["01/02/2024", "03/04/2024"], "categories"),
        (["1,234", "987"], "numbers"),
        (["1.5", "inf"], "categories"),
        ([1.5, np.inf], "categories"),
    ],
)
def test_strata_keep_their_values_and_remain_features(values, kind):
    path = "in.csv" if isinstance(values[0], str) else "in.parquet"
    write_table(path, s=values * 10)
    table = load_table(f"{path} --strata s")
    strata = build_fit_params(table).strata.s
    assert strata.isna().tolist() == [value is None for value in values] * 10
    assert strata.dropna().astype(str).tolist() == [str(value) for value in values if value] * 10
    assert encode_table(table.X, None, "auto").encoder.kinds == [kind, "numbers"]


def test_keys_align_with_the_sample_without_unlabelled_rows():
    write_table("in.csv", y=["a", None, "b"] * 100, g=np.arange(300), t=np.arange(300))
    options = parse_arguments(
        ["compare", "in.csv", "--target", "y", "--group", "g", "--time", "t", "--drop-unlabelled"]
    )
    data = load_evaluation_data(options)
    assert data.groups.g.astype(int).tolist() == data.times.tolist() == (data.X.x - 0.5).tolist()


def test_repeated_group_option_forms_a_composite_group(run_command):
    stratum, cluster = np.divmod(np.arange(200) // 5, 4)
    write_table("in.csv", stratum=stratum, cluster=cluster, y=["a", "b"] * 100)
    common_arguments = "in.csv --target y --group stratum --group cluster"
    assert run_command(f"split {common_arguments} --sizes 80%,20% -o a.csv b.csv")[0] == 0
    assert "4 of 40 groups" in run_command(f"reduce {common_arguments} --method random -o c.csv")[1]
    for path, group_count in {"a.csv": 32, "b.csv": 8, "c.csv": 4}.items():
        sizes = pd.read_csv(path).groupby(["stratum", "cluster"]).size()
        assert sizes.tolist() == [5] * group_count
    assert (
        load_evaluation_data(parse_arguments(f"compare {common_arguments}".split())).groups.shape[1]
        == 2
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_find_rows_prefers_exact_text(suffix):
    Path("in.csv").write_text("code,x\n1.1,2.50\n007,2.50\nNA,2.50\n1.10,2.50\n7,2.50\n,2.50\n")
    for name, values in {"text": ["2.50"] * 3, "numbers": [2.5] * 3}.items():
        frame = pd.DataFrame({"code": ["1.10", "7", None], "x": values})
        if suffix == "xlsx":
            with open(f"{name}.xlsx", "wb") as file:
                write_sheet([list(frame), *frame.to_numpy(object, na_value=None).tolist()], file)
        else:
            getattr(frame, f"to_{suffix}")(f"{name}.{suffix}", index=False)
        assert find_rows(load_table("in.csv"), Path(f"{name}.{suffix}")).tolist() == [3, 4, 5]


def test_find_rows_falls_back_to_normalized_values():
    Path("in.csv").write_text("a,b\n1.5,u\n1.50,v\n0,w\n,w\n")
    Path("old.csv").write_text("a,b\n1.5,v\nNA,w\n")
    assert find_rows(load_table("in.csv"), Path("old.csv")).tolist() == [1, 3]


def test_split_loads_a_table_without_features():
    Path("in.csv").write_text("label\n" + "a\nb\n" * 10)
    table = read_input_table(
        parse_arguments(
            ["split", "in.csv", "--target", "label", "--sizes", "50%,50%", "-o", "a.csv", "b.csv"]
        )
    )
    assert table.roles.features == () and len(table.y) == 20
    with pytest.raises(NoFeaturesError):
        encode_table(pd.DataFrame({"text": [f"ticket {index}" for index in range(20)]}), table.y)


MONTHS = pd.date_range("2019-01-01", periods=120, freq="MS")
TIMES = {
    "mm.yyyy": MONTHS.strftime("%m.%Y"),
    "float mm.yyyy": MONTHS.strftime("%m.%Y").astype(float),
    "integer ddmmyyyy": (MONTHS + pd.Timedelta(days=20)).strftime("%d%m%Y").astype(int),
    "yyyy.m": [f"{month.year}.{month.month}" for month in MONTHS],
    "two-digit years": [f"03/17/{(55 + index // 2) % 100:02}" for index in range(120)],
    "periods": MONTHS.to_period().astype(str),
    "integers, then decimals": [
        *map(str, range(100)),
        *(f"{index}.5" for index in range(100, 120)),
    ],
    "ISO, then other dates": [*MONTHS[:99].strftime("%F"), *MONTHS[99:].strftime("%d %b %Y")],
}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("name", TIMES)
def test_split_by_time_uses_chronological_order(run_command, name, suffix):
    write_table(f"in.{suffix}", when=list(TIMES[name]))
    assert run_command(f"split in.{suffix} --time when --sizes 70,50 -o a.csv b.csv")[0] == 0
    assert pd.read_csv("a.csv").x.tolist() == (np.arange(70) + 0.5).tolist()


def test_split_orders_parquet_periods(run_command):
    weeks = pd.period_range("2020-01-01", periods=10, freq="W")[::-1]
    pd.DataFrame({"week": weeks, "x": range(10)}).to_parquet("in.parquet")
    assert run_command("split in.parquet --time week --sizes 7,3 -o a.csv b.csv")[0] == 0
    assert pd.read_csv("b.csv").x.tolist() == [0, 1, 2]


def test_time_column_uses_the_decimal_mark_of_the_file(run_command):
    Path("in.csv").write_text("t;x\n1.200;0,5\n950;1,5\n")
    assert run_command("split in.csv --time t --sizes 1,1 -o a.csv b.csv")[0] == 0
    assert Path("a.csv").read_text() == "t;x\n950;1,5\n"


def test_time_format_resolves_an_ambiguous_column(run_command):
    write_table("in.csv", day=pd.date_range("2020-12-01", periods=50).strftime("%y-%m-%d"))
    command_line = "split in.csv --sizes 40,10 -o a.csv b.csv"
    status, _, errors = run_command(f"{command_line} --time day")
    assert status == 1 and "'day'" in errors and "--time-format" in errors
    assert run_command(f"{command_line} --time-format %y-%m-%d")[0] == 2
    assert run_command(f"{command_line} --time day --time-format %y-%m-%d")[0] == 0
    assert pd.read_csv("b.csv").x.min() == 40.5
