"""What users would otherwise run, with default settings and on one thread. Each takes a `typed` frame."""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def typed(X):
    """Numbers and dates as floats, and the rest as categories, under names that LightGBM accepts."""

    def column(cells):
        if cells.dtype.kind == "M":
            return (cells - cells.min()) / pd.Timedelta(days=1)
        return cells.astype(float if cells.dtype.kind in "fiub" else "category")

    return pd.DataFrame({f"x{j}": column(cells) for j, (_, cells) in enumerate(X.items())})


def _encoded(*numeric_steps):
    return make_column_transformer(
        (make_pipeline(*numeric_steps), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", max_categories=100, sparse_output=False),
    )


def _linear(imputer, regression):
    learner = (
        RidgeCV(np.geomspace(1e-3, 1e4, 15))
        if regression
        else LogisticRegressionCV(cv=3, scoring="neg_log_loss")
    )
    return make_pipeline(_encoded(StandardScaler(), imputer), learner)


def mean_linear(X, regression):
    return _linear(SimpleImputer(add_indicator=True), regression)


def iterative_linear(X, regression):
    # On a wide table it runs for hours unless each column reads only its nearest.
    imputer = IterativeImputer(add_indicator=True, skip_complete=True, n_nearest_features=30, random_state=0)
    return _linear(imputer, regression)


def extra_trees(X, regression):
    forest = (ExtraTreesRegressor if regression else ExtraTreesClassifier)(random_state=0)
    return make_pipeline(_encoded(FunctionTransformer()), forest)


def lightgbm(X, regression):
    return (LGBMRegressor if regression else LGBMClassifier)(verbose=-1, n_jobs=1)


def catboost(X, regression):
    categories = list(X.select_dtypes("category"))
    as_codes = FunctionTransformer(
        lambda rows: rows.assign(**{name: rows[name].cat.codes for name in categories})
    )
    booster = CatBoostRegressor if regression else CatBoostClassifier
    return make_pipeline(
        as_codes, booster(cat_features=categories, verbose=0, allow_writing_files=False, thread_count=1)
    )


PEERS = {
    "mean + linear": mean_linear,
    "iterative + linear": iterative_linear,
    "extra trees": extra_trees,
    "LightGBM": lightgbm,
    "CatBoost": catboost,
}
