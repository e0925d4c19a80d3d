"""The models, the peers and the equivalent sample size for the benchmarks on large tables."""

import time
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import euclidean_distances
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR

from densel import RepresentativeSampler
from densel.sampling.allocation import allocate_counts
from densel.sampling.stratification import split_indices_by_class

BOOSTER = {"n_estimators": 60, "num_leaves": 15, "max_bin": 63, "verbose": -1, "n_jobs": 1}
KERNEL_ROWS = 4000
warnings.filterwarnings("ignore", module="sklearn")


def prepare_table(X, y, classes=True):
    """Return the raw training features X, their scaled form Z, y, and the test Z and y."""
    is_common = (y.map(y.value_counts()) >= 0.004 * len(y)).to_numpy() | (not classes)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_common))[:56_000]
    X, y = X.iloc[rows].reset_index(drop=True), y.iloc[rows]
    y = np.unique(y.astype(str), return_inverse=True)[1] if classes else y.to_numpy(float)
    numbers = X.select_dtypes(["number", "bool"]).astype(float)
    numbers = numbers.fillna(numbers.median())
    Z = ((numbers - numbers.mean()) / numbers.std().replace(0, 1)).clip(-6, 6)
    for name in numbers.columns[numbers.nunique() == 2]:
        Z[name] = 1.0 * (numbers[name] == numbers[name].max())
    if numbers.shape[1] < X.shape[1]:
        indicators = pd.get_dummies(X.drop(columns=numbers.columns).astype(str))
        Z = pd.concat([Z, indicators.loc[:, indicators.mean() > 0.01]], axis=1)
    Z, n_test = Z.to_numpy(np.float32), 6000 if len(y) > 25_000 else 4000
    return X.iloc[n_test:], Z[n_test:], y[n_test:], Z[:n_test], y[:n_test]


def compute_accuracies(Z, y, Z_test, y_test):
    """Return five models' accuracies, their mean and the booster's log-loss, all times 100."""
    models = {
        "booster": LGBMClassifier(**BOOSTER),
        "forest": RandomForestClassifier(40, random_state=0),
        "linear": LogisticRegression(),
        "kNN": KNeighborsClassifier(9, algorithm="brute"),
        "SVM": SVC(C=3),
    }
    result = {name: model.fit(Z, y).score(Z_test, y_test) for name, model in models.items()}
    probabilities = np.zeros((len(y_test), y_test.max() + 1))
    probabilities[:, models["booster"].classes_] = models["booster"].predict_proba(Z_test)
    loss = -np.log(probabilities[np.arange(len(y_test)), y_test].clip(1e-6)).mean()
    return 100 * pd.Series({"mean": np.mean(list(result.values())), **result, "log-loss": loss})


def compute_rmse(Z, y, Z_test, y_test):
    """Return five models' RMSE."""
    models = {
        "booster": LGBMRegressor(**BOOSTER),
        "forest": RandomForestRegressor(40, max_features=0.5, random_state=0),
        "linear": Ridge(),
        "kNN": KNeighborsRegressor(9, algorithm="brute"),
        "SVM": SVR(C=3),
    }
    y_mean, y_std = y.mean(), y.std()
    predictions = {
        name: m.fit(Z, (y - y_mean) / y_std).predict(Z_test) for name, m in models.items()
    }
    return pd.DataFrame(predictions).mul(y_std).sub(y_test - y_mean, axis=0).pow(2).mean() ** 0.5


def select_random(X, Z, y, size, seed):
    strata = y if y.dtype.kind == "i" else None
    return train_test_split(np.arange(len(y)), train_size=size, stratify=strata, random_state=seed)[
        0
    ]


def select_with_densel(X, Z, y, size, seed):
    task = "classification" if y.dtype.kind == "i" else "regression"
    return RepresentativeSampler(size=size, task=task, random_state=seed).fit(X, y).sample_indices_


def select_with_twinning(points, count, random_state):
    """Run twinning at the nearest integer ratio, and add or drop random rows to reach `count`."""
    from twinning import twin

    ratio = min(round(len(points) / count), len(points) // 2)
    rows, is_varying = random_state.permutation(len(points)), np.ptp(points, axis=0) > 0
    if ratio < 2 or not is_varying.any():
        return rows[:count]
    twinned_rows = twin(np.ascontiguousarray(points[:, is_varying], float), ratio, u1=int(rows[0]))
    return rows[np.argsort(~np.isin(rows, twinned_rows), kind="stable")[:count]]


def select_with_goodpoints(points, count, random_state):
    """Run kernel thinning with a Gaussian of median bandwidth, trim to `count` and refine."""
    from goodpoints import kt

    part_count = min(-(-len(points) // KERNEL_ROWS), count)
    selected_parts = []
    for part in range(part_count):
        rows, quota = np.arange(part, len(points), part_count), len(range(part, count, part_count))
        kernel = euclidean_distances(points[rows].astype(float), squared=True)
        kernel = np.exp(kernel / -(np.median(kernel[:500, :500]) or 1))
        halvings = int(np.log2(len(rows) / quota))
        coreset = kt.thin_K(
            kernel, kernel, halvings, seed=random_state.randint(2**31), unique=True
        )[:quota]
        selected_parts.append(
            rows[kt.refine_K(kernel, coreset, unique=True) if halvings else coreset]
        )
    return np.concatenate(selected_parts)


def select_per_class(peer, Z, y, counts, random_state):
    """Run `peer` on each class, since the peers take no labels."""
    classes = zip(split_indices_by_class(y), counts, strict=True)
    return np.concatenate(
        [rows[peer(Z[rows], count, random_state)] for rows, count in classes if count]
    )


def adapt_peer(peer):
    """Return a method that runs `peer` per class, or with a continuous target as a column."""

    def select_rows(X, Z, y, size, seed):
        random_state = np.random.RandomState(seed)
        if y.dtype.kind != "i":
            return peer(np.column_stack([Z, (y - y.mean()) / y.std()]), size, random_state)
        return select_per_class(peer, Z, y, allocate_counts(np.bincount(y), size), random_state)

    return select_rows


PEERS = {
    "twinning": adapt_peer(select_with_twinning),
    "goodpoints": adapt_peer(select_with_goodpoints),
}


def measure_methods(tables, methods, size=1000, multiples=(2, 4, 8), classes=True):
    """Return mean scores by method and table, over four seeds for "random" and otherwise two."""
    runs = [("random", select_random, size, 4)]
    runs += [(f"random x{k}", select_random, k * size, 2) for k in multiples]
    runs += [(name, select_rows, size, 2) for name, select_rows in methods.items()]
    records, score = {}, compute_accuracies if classes else compute_rmse
    for table, load_table in tables.items():
        X, Z, y, *test = prepare_table(*load_table(), classes)
        for name, select_rows, count, n_seeds in runs:
            for seed in range(n_seeds):
                start = time.process_time()
                rows = np.unique(select_rows(X, Z, y, count, seed))
                seconds = time.process_time() - start
                assert len(rows) == count, (name, table, len(rows))
                records[name, table, seed] = {**score(Z[rows], y[rows], *test), "seconds": seconds}
    return pd.DataFrame(records).T.groupby(level=[0, 1], sort=False).mean()


def summarize_gains(scores):
    """Return the gains over a random subset. `worth` is the equivalent sample size over `size`."""
    gains = scores.sub(scores.loc["random"], level=1)
    table = gains.groupby(level=0, sort=False).mean()
    curve = table["mean"][table.index.str.startswith("random")]
    table.insert(0, "worth", 2 ** np.interp(table["mean"], curve, np.arange(len(curve))))
    table["worse log-loss"] = (gains["log-loss"] > 0).groupby(level=0).sum()
    return table, gains


def print_table(title, table):
    print(f"\n{title}\n\n{table.round(2).to_markdown()}", flush=True)
