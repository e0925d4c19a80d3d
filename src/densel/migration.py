"""Load pickles of version 0.3.4, which record module, class and attribute names that changed."""

import sys
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import joblib

from densel.base.subset_estimator import SubsetEstimator
from densel.evaluation.size_search import SmallestSize
from densel.ishibuchi.ga import InstanceFeatureGA
from densel.model_selection.representative_split import RepresentativeSplit
from densel.preprocessing import column_encoders
from densel.preprocessing.encoding import TableEncoder
from densel.preprocessing.one_hot import OneHotFeatureEncoder
from densel.preprocessing.text.column_format import ColumnFormat


def _make_converter(
    new_class: type, renames: dict[str, str], defaults: dict[str, Any] | None = None
) -> type:
    """Return a class that unpickles as `new_class`, with `renames` applied to its attributes."""

    class Converter:
        def __setstate__(self, state: dict[str, Any]) -> None:
            vars(self).update(defaults or {})
            vars(self).update({renames.get(name, name): value for name, value in state.items()})
            self.__class__ = new_class

    return Converter


_CLASSES_BY_OLD_PATH = {
    "core.estimator.SubsetEstimator": _make_converter(SubsetEstimator, {}, {"_weight_columns": []}),
    "evaluation.within.SmallestSize": SmallestSize,
    "representative.split.RepresentativeSplit": RepresentativeSplit,
    "ishibuchi.ga.InstanceFeatureGA": _make_converter(
        InstanceFeatureGA,
        {
            "_expansion": "_one_hot_encoder",
            "_columns": "_column_mask",
            "_reference": "_prototypes",
            "_labels": "_prototype_labels",
        },
    ),
    "preprocessing.encoding.Encoder": _make_converter(
        TableEncoder,
        {
            "names": "feature_names",
            "rules": "column_encoders",
            "sources": "source_columns",
            "levels": "category_counts",
            "booleans": "boolean_mask",
        },
    ),
    "preprocessing.indicators.Expansion": _make_converter(
        OneHotFeatureEncoder, {"_levels": "_category_counts"}
    ),
    "preprocessing.notation.Notation": _make_converter(
        ColumnFormat, {"mark": "decimal_mark", "doubt": "ambiguous_value"}
    ),
    "preprocessing.columns.Rule": column_encoders.ColumnEncoder,
    "preprocessing.columns.Vectors": column_encoders.VectorEncoder,
    "preprocessing.columns.Numbers": _make_converter(
        column_encoders.NumericEncoder, {"boolean": "is_boolean", "notation": "text_format"}
    ),
    "preprocessing.columns.Categories": _make_converter(
        column_encoders.CategoricalEncoder, {"listed": "categories"}
    ),
}


def load_pickle(path: str | Path) -> Any:
    """Load a file that `pickle.dump` or `joblib.dump` wrote with densel 0.3.4.

    Loading a pickle can execute code, so the file must be trusted. No other thread may use densel
    during the call.

    Parameters
    ----------
    path : str or pathlib.Path
        The file. It may hold any object, such as a pipeline that contains a `SubsetEstimator`.

    Returns
    -------
    object
        The stored object, with the current classes. Save it again to load it as usual.
    """
    with ExitStack() as stack:
        for old_path, new_class in _CLASSES_BY_OLD_PATH.items():
            module_name, _, class_name = f"densel.{old_path}".rpartition(".")
            if module_name not in sys.modules:
                sys.modules[module_name] = ModuleType(module_name)
                stack.callback(sys.modules.pop, module_name)
            module = sys.modules[module_name]
            stack.enter_context(patch.object(module, class_name, new_class, create=True))
        return joblib.load(path)
