"""What a model file holds of each class. It can name no others.

This table, not the classes, is the format. docs/model-file.md says how to change it.
"""

from importlib import import_module
from typing import NamedTuple


class State(NamedTuple):
    """The stored state of one class.

    home : "module:Class". The module is imported only when a file needs it.
    version : raised when the fields or their meaning change, with a step in `upgrades`.
    fields : their keys in the file. "key=attribute" keeps a key for an attribute that was renamed.
    """

    home: str
    version: int
    fields: str

    @property
    def cls(self) -> type:
        module, name = self.home.split(":")
        return getattr(import_module(f"nanlearn.{module}"), name)

    @property
    def attributes(self) -> dict[str, str]:
        """The attribute that each key stands for."""
        return {field.split("=")[0]: field.split("=")[-1] for field in self.fields.split()}


STATES = {
    "Amounts": State("families.amounts:Amounts", 1, "power mean low high"),
    "AmountTarget": State("tables.target_kinds:AmountTarget", 1, "name labels dtype never_negative amounts"),
    "AveragedSGD": State(
        "baselines.sgd:AveragedSGD",
        2,
        "levels standardize fit_intercept moments theta theta_sum n_rows total_weight y_mean step units",
    ),
    "BaggedTrees": State(
        "imputation.forest:BaggedTrees", 1, "n_features roots feature threshold child leaves"
    ),
    "BeliefModel": State("beliefs.model:BeliefModel", 2, "encoder distribution"),
    "Binary": State("families.classes:Binary", 1, ""),
    "Blend": State("ensemble.model:Blend", 2, "members weights origin fallbacks"),
    "Bounds": State("ensemble.calibration.bounds:Bounds", 1, "low high knots shares"),
    "ChainedFill": State("baselines.impute_then.imputers:ChainedFill", 1, "columns slopes intercepts"),
    "ClusterGuess": State(
        "imputation.clusters:ClusterGuess", 1, "clusters judges relevance usable outputs temperatures weights"
    ),
    "Clusters": State("imputation.clusters:Clusters", 1, "columns source origin means widths"),
    "Column": State(
        "tables.column:Column",
        2,
        "name kind levels gap_rate low high missing_codes found_codes gap_roles salt is_identifier "
        "n_discarded is_counter bounded_rate",
    ),
    "ColumnModel": State("imputation.model:ColumnModel", 1, "column link stack"),
    "ColumnStack": State("imputation.stack:Stack", 1, "intercept weights low high trees clusters"),
    "ConstantFill": State("baselines.impute_then.imputers:ConstantFill", 1, "values"),
    "DiscriminantHead": State("heads.discriminant:DiscriminantHead", 1, "base within slopes intercept"),
    "Draws": State("heads.draws:Draws", 1, "count seed"),
    "Encoder": State(
        "beliefs.encoder:Encoder", 2, "source state centre scale knots offsets slope absent_is_level"
    ),
    "EnlargedSets": State("models.recalibration:EnlargedSets", 1, "misses thresholds"),
    "Ensemble": State(
        "ensemble.model:Ensemble",
        2,
        "blend family units calibration trials held_out_loss baseline_loss constant_loss estimate equation "
        "later groups",
    ),
    "Equation": State("linear.equation:Equation", 1, "source state estimates errors degrees"),
    "Estimate": State("ensemble.model:Estimate", 2, "encoder slopes intercept mechanism"),
    "Factor": State("beliefs.factor:Factor", 1, "mean loadings noise"),
    "Fallback": State("ensemble.model:Fallback", 2, "column beliefs head share"),
    "Fences": State(
        "screening.fences:Fences",
        1,
        "centre reach limits usual checked relatives relative_centre relative_reach",
    ),
    "FillingModel": State("models.filling:FillingModel", 2, "schema imputer fill not_applicable"),
    "Forest": State(
        "heads.forest:Forest", 1, "n_features n_scores roots feature threshold gap_goes_right children value"
    ),
    "FourierHead": State("heads.fourier:FourierHead", 1, "base frequencies amplitudes intercept"),
    "Gaussian": State("beliefs.gaussian:Gaussian", 1, "mean covariance"),
    "GaussianFill": State("baselines.impute_then.imputers:GaussianFill", 2, "distribution"),
    "Groups": State("ensemble.model:Groups", 1, "count known other main_serves_new"),
    "ImputeThen": State("baselines.impute_then.model:ImputeThen", 1, "filling imputer mask learner"),
    "Imputer": State("imputation.model:Imputer", 2, "beliefs levels fallback models uncertainty"),
    "Intervals": State("ensemble.calibration.intervals:Intervals", 1, "usual in_outage harms unit bounds"),
    "KnownGroups": State("ensemble.groups:KnownGroups", 1, "column bits digests"),
    "LaterRows": State("ensemble.model:LaterRows", 1, "order ensemble is_calibrated"),
    "LevelLink": State("imputation.links:LevelLink", 1, "state share floor parameters"),
    "Linear": State("linear.model:Linear", 2, "slopes intercept family"),
    "LinearHead": State("heads.linear:LinearHead", 2, "slopes intercept family"),
    "LogLinkHead": State("heads.log_link:LogLinkHead", 1, "inner family floor"),
    "Margin": State("imputation.margin:Margin", 1, "scores values decimals"),
    "Member": State("ensemble.model:Member", 1, "beliefs heads"),
    "Mixture": State("beliefs.mixture:Mixture", 1, "weights means covariances"),
    "MixtureHead": State("heads.mixture:MixtureHead", 1, "base direct spread joint"),
    "Model": State("models.model:Model", 2, "schema target predictor target_gaps sampled_rows recalibration"),
    "Multiclass": State("families.classes:Multiclass", 1, "n_classes"),
    "Network": State(
        "baselines.neumiss.network:Network", 2, "depth mean layers mix coef intercept weights biases low_rank"
    ),
    "NeuMiss": State(
        "baselines.neumiss.network:NeuMiss",
        2,
        "filling gaussian network family offset scale validation_losses",
    ),
    "Ordered": State("families.ordered:Ordered", 1, "n_classes"),
    "OrderedTarget": State("tables.target_kinds:OrderedTarget", 1, "name labels dtype never_negative"),
    "Pairs": State("heads.pairs:Pairs", 1, "first second is_ratio centre scale"),
    "PatternByPattern": State(
        "baselines.pattern.model:PatternByPattern",
        1,
        "filling index counts base slopes offsets fallback stand_in=imputes_unavailable clip",
    ),
    "PatternHead": State("heads.patterns:PatternHead", 1, "base masks counts slopes offsets"),
    "PatternIndex": State("baselines.pattern.model:PatternIndex", 1, "masks read limits"),
    "ProjectionHead": State(
        "heads.projection:ProjectionHead", 2, "base projections frequencies coefficients intercept draws"
    ),
    "Quantiles": State("ensemble.calibration.quantiles:Quantiles", 2, "centres normal_scores table"),
    "Recalibration": State("models.recalibration:Recalibration", 1, "intercept slope low high ranges"),
    "QuantityLink": State(
        "imputation.links:QuantityLink", 1, "margin centre scale hinges typical_sd parameters"
    ),
    "Reference": State(
        "screening.reference:Reference",
        1,
        "n_rows ranges shares repeats independence rules rule_ranges rule_rates unexplained",
    ),
    "ResidualScale": State(
        "ensemble.calibration.residual_scale:ResidualScale",
        2,
        "encoder floor knots n_columns pairs slopes intercept low high growth",
    ),
    "Residuals": State("ensemble.calibration.intervals:Residuals", 1, "scale quantiles by_score"),
    "Schema": State(
        "tables.schema:Schema",
        2,
        "columns input_names named n_rows fences target_fences target_codes n_left_out range_margin "
        "reference limit_margin skips",
    ),
    "SelfMasking": State("beliefs.self_masking:SelfMasking", 1, "gaussian shapes curves"),
    "Sets": State("ensemble.calibration.sets:Sets", 1, "usual in_outage harms"),
    "Skip": State("screening.skips:Skip", 1, "column decider value"),
    "SquaredError": State("families.squared_error:SquaredError", 1, ""),
    "StretchedIntervals": State("models.recalibration:StretchedIntervals", 1, "stretch low high"),
    "Survival": State("families.survival:Survival", 1, "ends baseline curves"),
    "SurvivalTarget": State(
        "tables.target_kinds:SurvivalTarget", 1, "name labels dtype never_negative event follow_up survival"
    ),
    "Target": State("tables.target:Target", 1, "name labels dtype never_negative"),
    "TimeOrder": State("ensemble.time_order:TimeOrder", 1, "columns last reading"),
    "TreeFeatures": State(
        "heads.tree_features:TreeFeatures",
        2,
        "direct coded is_category starts effects loadings mean_effects nan_features nan_indicators "
        "projections pairs",
    ),
    "TreeHead": State("heads.trees:TreeHead", 2, "base start constant features forest draws"),
    "Trial": State("ensemble.model:Trial", 1, "name loss weight rows"),
    "Uncertainty": State(
        "imputation.uncertainty:Uncertainty", 1, "information extrapolation recorded_share is_cross_fitted"
    ),
    "Units": State("ensemble.model:Units", 1, "centre scale"),
    "Unranged": State("ensemble.calibration.unranged:Unranged", 1, "harms"),
    "ZeroFilling": State("baselines.zero_filling:ZeroFilling", 2, "encoder distribution draws"),
}


def stored_name(cls: type) -> str | None:
    home = f"{cls.__module__}:{cls.__qualname__}"
    return next((name for name, state in STATES.items() if home == f"nanlearn.{state.home}"), None)
