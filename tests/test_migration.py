"""Objects that version 0.3.4 pickled load, and give the predictions that it stored with them."""

import pickle
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest

import densel
from densel.migration import load_pickle

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

# A dict of "columns", two fitted "models" with their "predictions", a "sampler" whose size came
# from `smallest_size`, and a "splitter". The columns are of every kind that an encoder handles.
STORED_PATH = Path(__file__).parent / "data" / "objects-0.3.4.pickle"


@pytest.fixture(scope="module")
def stored():
    return load_pickle(STORED_PATH)


@pytest.mark.parametrize("name", ["SubsetEstimator", "InstanceFeatureGA"])
def test_fitted_model_predicts_as_before_and_can_be_saved_again(stored, name, tmp_path):
    model = stored["models"][name]
    X = pd.DataFrame(stored["columns"])
    if name == "SubsetEstimator":
        X = X[["x"]].to_numpy()
    joblib.dump(model, tmp_path / "model.joblib")
    for loaded in (model, joblib.load(tmp_path / "model.joblib")):
        assert type(loaded) is getattr(densel, name)
        assert loaded.predict(X).tolist() == stored["predictions"][name]


def test_sampler_and_splitter_keep_their_parameters(stored):
    assert stored["sampler"].size.bound <= 0.3
    assert isinstance(stored["splitter"], densel.RepresentativeSplit)
    assert stored["splitter"].n_splits == 3


def test_old_names_do_not_outlive_the_call(stored):
    assert "densel.core.estimator" not in sys.modules
    assert type(pickle.loads(pickle.dumps(densel.InstanceFeatureGA()))) is densel.InstanceFeatureGA
