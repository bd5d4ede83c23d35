"""What users would otherwise run, with default settings. Each takes a pandas frame as it is."""

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


def _encoded(*numeric_steps):
    return make_column_transformer(
        (make_pipeline(*numeric_steps), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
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
    return _linear(IterativeImputer(add_indicator=True, skip_complete=True), regression)


def extra_trees(X, regression):
    forest = (ExtraTreesRegressor if regression else ExtraTreesClassifier)(n_jobs=-1, random_state=0)
    return make_pipeline(_encoded(FunctionTransformer()), forest)


def lightgbm(X, regression):
    return (LGBMRegressor if regression else LGBMClassifier)(verbose=-1)


def catboost(X, regression):
    categories = list(X.select_dtypes("category"))
    as_codes = FunctionTransformer(
        lambda rows: rows.assign(**{name: rows[name].cat.codes for name in categories})
    )
    booster = CatBoostRegressor if regression else CatBoostClassifier
    return make_pipeline(as_codes, booster(cat_features=categories, verbose=0, allow_writing_files=False))


PEERS = {
    "mean + linear": mean_linear,
    "iterative + linear": iterative_linear,
    "extra trees": extra_trees,
    "LightGBM": lightgbm,
    "CatBoost": catboost,
}
