"""Record the results of seeded cases, to show that a refactoring changes none of them.

Run `python tests/snapshot.py FILE` before and after the change, on one machine. The first run
writes FILE, and later runs compare with it. Only public names are used.
"""

import hashlib
import io
import json
import re
import sys
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import densel
from densel.cli import main

FEATURES = ["a", "b", "c", "colour", "day"]
COMMANDS = [
    "reduce in.csv --target label --size 200 -o out.csv",
    "reduce in.csv --target amount --size 10% --weights w -o out.parquet",
    "reduce in.parquet --size 150 -o out.xlsx",
    "reduce in.csv --target label --method random --size 90 --balance -o out.arff",
    "reduce in.csv --target label --strata colour --weighted-by weight --size 99 -o out.tsv",
    "reduce in.csv --target label --target amount --group user --size 300 -o out.csv",
    "reduce in.csv --target label --keep old.csv --method random --weights w -o out.csv",
    "reduce in.csv --target label --method enn --ignore amount -o out.csv.gz",
    "reduce in.csv --target label --within 0.05 --method random --models linear -o out.csv",
    "reduce in.csv --target label --method random --models linear --report r.html -o out.csv",
    "reduce large.csv --target label --size 300 -o out.csv",
    "compare in.csv --target label --methods random,cnn --models linear,LDA --time day",
    "split in.csv --target label --sizes 70%,15%,15% -o out.csv b.csv c.csv",
    "split in.csv --target label --group user --sizes 80%,20% -o out.csv b.csv",
    "split in.csv --strata colour --sizes 80%,20% -o out.csv b.csv",
    "split in.csv --time day --sizes 80%,20% -o out.csv b.csv",
]


def make_table(row_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, 3)).round(4), columns=["a", "b", "c"])
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=row_count), "D")
    amount = table.a + table.b * table.c + rng.normal(size=row_count)
    return table.assign(
        c=table.c.mask(rng.random(row_count) < 0.05),
        colour=rng.choice(["red", "green", "blue"], row_count, p=[0.7, 0.28, 0.02]),
        day=days.strftime("%Y-%m-%d"),
        user=rng.integers(row_count // 8, size=row_count),
        weight=rng.lognormal(size=row_count).round(3),
        amount=amount.round(3),
        label=np.array(["low", "middle", "high"])[np.digitize(amount, [0, 2.5])],
    )


def hash_arrays(*arrays):
    content = b"".join(np.ascontiguousarray(array, dtype=np.float64).tobytes() for array in arrays)
    return hashlib.sha256(content).hexdigest()[:16]


def hash_selection(sampler):
    return hash_arrays(sampler.sample_indices_, getattr(sampler, "sample_weight_", []))


def record_sized_samplers(table):
    X, y = table[FEATURES], table.label
    words = sparse.random_array((len(X), 700), density=0.02, format="csr", rng=0)
    lazy_table = dd.from_pandas(table, npartitions=3)
    cases = {
        "classes": ({}, X, y, {}),
        "tiny": ({"size": 30}, X, y, {}),
        "balance": ({"balance": True}, X, y, {}),
        "regression": ({}, X, table.amount, {}),
        "no target": ({}, X, None, {}),
        "sparse": ({}, words, y, {}),
        "dask": ({}, lazy_table[FEATURES], lazy_table.label, {"strata": "colour"}),
        "polars": ({}, pl.from_pandas(table[[*FEATURES, "label"]]).lazy(), "label", {}),
        "bounds": ({"min_per_stratum": 20}, X, None, {"strata": "colour"}),
        "groups": ({}, X, y, {"groups": table.user, "keep": [5]}),
        "weights": ({}, X, table[["label", "amount"]], {"sample_weight": table.weight}),
        "keep": ({}, X, y, {"keep": table.a.nlargest(40).index}),
    }
    for sampler_class in (densel.RepresentativeSampler, densel.StratifiedSampler):
        for name, (parameters, X_case, y_case, fit_params) in cases.items():
            sampler = sampler_class(**{"size": 200, "random_state": 1} | parameters)
            sampler.fit(X_case, y_case, **fit_params)
            yield f"{sampler_class.__name__}, {name}", hash_selection(sampler)
        sampler = sampler_class(size=200, random_state=1)
        sampler.fit_parts([(X[:900], y[:900]), (X[900:], y[900:])])
        yield f"{sampler_class.__name__}, parts", hash_selection(sampler)


def record_large_selections():
    table = make_table(60_000)
    X = table[["a", "b", "c"]].to_numpy()
    for size, weighted in [(300, True), (6000, False), (6000, True)]:
        sampler = densel.RepresentativeSampler(size=size, weighted=weighted, random_state=2)
        yield f"size={size}, weighted={weighted}", hash_selection(sampler.fit(X, table.label))
    sampler = densel.RepresentativeSampler(size=100, task="classification", random_state=2)
    yield "40 classes", hash_selection(sampler.fit(X[:3000], table.user[:3000] % 40))


def record_other_estimators(table):
    X, y = table[FEATURES][:300], table.label[:300]
    budget = {"random_state": 3, "population_size": 10, "n_generations": 30, "n_evaluations": 300}
    samplers = {name: sampler_class() for name, sampler_class in densel.all_samplers().items()}
    samplers["WSVM"] = densel.WrapperGA(classifier="svm")
    samplers["DROP3, tovias"] = densel.DROP3(variant="tovias")
    samplers["ICF, tovias"] = densel.ICF(variant="tovias")
    samplers["InstanceFeatureGA"] = densel.InstanceFeatureGA()
    for name, sampler in samplers.items():
        sampler.set_params(**{key: budget[key] for key in budget.keys() & sampler.get_params()})
        yield name, hash_selection(sampler.fit(X, y))
    yield "hellinger_matrix", hash_arrays(densel.hellinger_matrix(X, y, np.arange(60)))
    for name, groups in {"rows": None, "groups": table.user[:300]}.items():
        splits = densel.RepresentativeSplit(2, random_state=0).split(X, y, groups)
        yield f"RepresentativeSplit, {name}", hash_arrays(*(test for _, test in splits))
    sampler = densel.StratifiedSampler(size=60, balance=True, random_state=0)
    model = densel.SubsetEstimator(LogisticRegression(), sampler).fit(X[["a", "b"]], y)
    yield "SubsetEstimator", hash_arrays(model.estimator_.coef_)
    models = ["booster", "linear", "CART", "LDA", "QDA", "NB", "RBFN", "SVM", "kNN"]
    result = densel.evaluate(X, y, samplers="greedy", sizes=[0.3], estimators=models, cv=2)
    yield "evaluate", hash_arrays(result.scores.score, result.summary.vs_all)


def record_commands(table):
    """Yield each command's status, the numbers that it prints but for times, and its rows."""
    table.to_csv("in.csv", index=False)
    table.to_parquet("in.parquet")
    table.nlargest(30, "a").to_csv("old.csv", index=False)
    # So many columns exceed the memory limit of the command, which then streams the file.
    zeros = pd.DataFrame(0, range(70_000), [f"zero{index}" for index in range(480)], np.int8)
    make_table(70_000).join(zeros).to_csv("large.csv", index=False)
    for command in COMMANDS:
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
            status = main(command.split())
        text = re.sub(r"[\d.,]+ (m?s|seconds?|min|fits)\b", "", output.getvalue())
        outputs = sorted(Path().glob("out.*"))
        content = b"".join(path.read_bytes() for path in outputs if path.suffix != ".xlsx")
        numbers = " ".join(re.findall(r"\d+(?:[.,]\d+)*", text))
        yield command, f"{status} {hashlib.sha256(content).hexdigest()[:16]} {numbers}"
        for path in outputs:
            path.unlink()


def record_cases():
    table = make_table(2000)
    with TemporaryDirectory() as directory, chdir(directory):
        return dict(
            [
                *record_sized_samplers(table),
                *record_large_selections(),
                *record_other_estimators(table),
                *record_commands(table),
            ]
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    snapshot_path, actual = Path(sys.argv[1]), record_cases()
    if not snapshot_path.exists():
        snapshot_path.write_text(json.dumps(actual, indent=1))
    expected = json.loads(snapshot_path.read_text())
    changed = [name for name in expected if actual.get(name) != expected[name]]
    for name in changed:
        print(f"{name}\n  expected: {expected[name]}\n  actual:   {actual.get(name)}")
    print(f"{len(expected) - len(changed)} of {len(expected)} cases are identical.")
    sys.exit(bool(changed))
