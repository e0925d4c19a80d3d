"""Every sampler runs as plain Python, so that it can be stepped through."""

import json
import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

from densel import DROP3, InstanceFeatureGA
from densel.registry import REGISTRY, make_sampler
from densel.representative.balancing import settings as balancing_settings


# Later rounds repeat the code of the first three, and each takes a second as plain Python.
@patch.object(balancing_settings, "_ROUND_COUNTS", (3, 3))
def run_all_samplers():
    """Return the indices that each sampler selects from one small table, by name."""
    y = np.arange(36) % 3
    X = np.random.default_rng(0).normal(size=(36, 2)) + y[:, None]
    ga_params = {"population_size": 6, "n_generations": 8, "random_state": 0}
    params = ga_params | {"size": 0.3, "gamma": 1.0, "n_evaluations": 100}
    samplers = {name: make_sampler(name, **params) for name in REGISTRY}
    samplers["drop3-tovias"] = DROP3(variant="tovias")
    samplers["ishibuchi"] = InstanceFeatureGA(add_mutation=0, **ga_params)
    results = {
        name: sampler.fit(X, y).sample_indices_.tolist() for name, sampler in samplers.items()
    }
    # Compare only the class counts: compiled code reorders sums, and rounding breaks ties in the
    # trees. Other tests compare these kernels with reference implementations in both modes.
    results["representative"] = np.bincount(y[np.unique(results["representative"])]).tolist()
    return results


@pytest.mark.interpreted
def test_samplers_select_the_same_rows_with_jit_disabled():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__]
    assert json.loads(subprocess.check_output(command, env=environment)) == run_all_samplers()


if __name__ == "__main__":
    print(json.dumps(run_all_samplers()))
