"""Closed forms for prediction with missing values.

Risk is mean squared error. Functions take `missing_rate`, the probability eps that a cell is missing;
formulas also use rho = 1 - eps.
"""

from nanlearn.theory.decomposition import RiskDecomposition
from nanlearn.theory.low_rank import low_rank_bias, low_rank_sgd_bound, sgd_bound, toy_risk
from nanlearn.theory.masks import (
    bernoulli_complexity,
    complete_case_retention,
    pattern_complexity,
    sample_complexity,
    self_masking_width,
)
from nanlearn.theory.random_features import RandomFeatureRisks, random_feature_risks
from nanlearn.theory.rates import minimax_rate, pattern_ols_excess, pattern_rate, thresholded_rate
from nanlearn.theory.zero_imputation import (
    Moments,
    best_zero_imputed,
    constant_imputation_risk,
    imputation_bias,
    ridge_coefficients,
    ridge_penalty,
    zero_imputed_risk,
)

__all__ = [
    "Moments",
    "RandomFeatureRisks",
    "RiskDecomposition",
    "bernoulli_complexity",
    "best_zero_imputed",
    "complete_case_retention",
    "constant_imputation_risk",
    "imputation_bias",
    "low_rank_bias",
    "low_rank_sgd_bound",
    "minimax_rate",
    "pattern_complexity",
    "pattern_ols_excess",
    "pattern_rate",
    "random_feature_risks",
    "ridge_coefficients",
    "ridge_penalty",
    "sample_complexity",
    "self_masking_width",
    "sgd_bound",
    "thresholded_rate",
    "toy_risk",
    "zero_imputed_risk",
]
