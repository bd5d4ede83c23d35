"""Boosted trees, grown by LightGBM and exported to flat arrays.

Trees read absent cells as in training. Over unavailable ones they are averaged, on draws from the belief.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.core.threads import checkpoint, thread_limit
from nanlearn.heads.draws import N_DRAWS, even_noise
from nanlearn.heads.evidence import Evidence, Stage, Stages, Training
from nanlearn.heads.forest import Forest
from nanlearn.heads.linear import LinearHead
from nanlearn.heads.tree_view import TreeView, fit_view

ROUNDS_PER_STAGE = 20
MAX_LEAVES = 400_000
"""Of all the trees of one head, which bounds its time to fit, to predict and its size on disk."""
MAX_ROUNDS = 2000


@dataclass(frozen=True)
class TreeHead:
    """`start` is where boosting began: `base` itself, or a constant."""

    base: LinearHead
    start: LinearHead
    view: TreeView
    forest: Forest

    def scores(self, evidence: Evidence) -> Floats:
        return self._averaged(evidence)[0]

    def assess(self, evidence: Evidence) -> tuple[Floats, Floats]:
        scores, variance = self._averaged(evidence)
        return scores, np.maximum(variance, self.base.variance(evidence))

    def _averaged(self, evidence: Evidence) -> tuple[Floats, Floats]:
        rows, mean, loss = evidence.rows, evidence.belief.mean, self.base.loss
        start = self.start.scores(evidence)
        scores, variance = start + self.forest.scores(self.view.features(rows, mean)), np.zeros(len(rows))
        if rows.unavailable is None or not (hit := rows.unavailable.any(axis=1)).any():
            return scores, variance
        deviations = evidence.belief.deviations(even_noise(2 * mean.shape[1]))[hit]
        deviations *= rows.unavailable[hit][:, evidence.design.source, None]
        deviations = deviations.transpose(0, 2, 1)
        repeated = rows[np.repeat(np.flatnonzero(hit), N_DRAWS)]
        features = self.view.features(repeated, (mean[hit, None] + deviations).reshape(len(repeated), -1))
        draws = self.forest.scores(features).reshape(len(deviations), N_DRAWS, -1)
        spread = draws.var(axis=1).mean(axis=1)
        scores[hit] = (start[hit] + draws.mean(axis=1)) * loss.damping(spread)[:, None]
        variance[hit] = (draws + deviations @ self.start.slopes).var(axis=1).mean(axis=1)
        return scores, variance


@dataclass(frozen=True)
class Growth:
    """How to grow trees.

    leaves, leaf_rows : the most leaves of a tree, and the fewest rows of a leaf.
    columns : the share of the features that a split looks at.
    """

    leaves: int
    leaf_rows: int
    columns: float
    rate: float
    random_splits: bool = False
    from_linear: bool = False
    keep_gaps: bool = False
    penalty: float = 1.0
    rows: float = 0.8


def tree_stages(training: Training, base: LinearHead, growth: Growth) -> Stages:
    """Each stage adds `ROUNDS_PER_STAGE` rounds."""
    lightgbm, data, loss = _import_lightgbm(), training.data, training.loss
    view, features = fit_view(training, keep_gaps=growth.keep_gaps)
    start = (
        base if growth.from_linear else LinearHead(0 * base.slopes, loss.constant(data.y, data.weight), loss)
    )
    if not features.shape[1]:
        yield Stage(start.scores, lambda: start)
        return
    offsets = np.vstack([start.scores(part.evidence) for part in training.in_memory.chunks])
    parameters = _parameters(training, growth)
    rows = lightgbm.Dataset(
        features, data.y, weight=data.weight, init_score=offsets.squeeze(), params=parameters
    )
    booster = lightgbm.Booster(parameters, rows)
    held: dict[str, Any] = {}

    def scores(evidence: Evidence, done: int) -> Floats:
        """Adds only the last stage's trees to the scores so far."""
        if not held:
            held.update(
                features=view.features(evidence.rows, evidence.belief.mean),
                scores=start.scores(evidence),
                rounds=0,
            )
        if done > held["rounds"]:
            more = booster.predict(
                held["features"],
                held["rounds"],
                done - held["rounds"],
                raw_score=True,
                num_threads=parameters["num_threads"],
            )
            held.update(scores=held["scores"] + more.reshape(held["scores"].shape), rounds=done)
        return held["scores"]

    def build(done: int) -> TreeHead:
        forest = export_forest(booster.model_to_string(num_iteration=done), features.shape[1], loss.n_scores)
        return TreeHead(base, start, view, forest)

    most_rounds = min(MAX_ROUNDS, MAX_LEAVES // (growth.leaves * loss.n_scores))
    for _ in range(max(1, most_rounds // ROUNDS_PER_STAGE)):
        for _ in range(ROUNDS_PER_STAGE):
            checkpoint()
            booster.update()
        done = booster.current_iteration()
        yield Stage(partial(scores, done=done), partial(build, done))


def export_forest(model_text: str, n_features: int, n_scores: int) -> Forest:
    """From LightGBM's text format, in which a child c < 0 is the leaf ~c."""
    trees = [
        dict(line.split("=", 1) for line in text.split("\n\n")[0].splitlines()[1:])
        for text in model_text.split("\nTree=")[1:]
    ]

    def joined(key: str) -> Floats:
        return np.array(" ".join(tree.get(key, "") for tree in trees).split(), float)

    n_splits = joined("num_leaves").astype(np.int64) - 1
    sizes = 2 * n_splits + 1
    roots, tree_of = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(trees)), sizes)
    nodes = np.arange(sizes.sum())
    is_split = nodes - roots[tree_of] < n_splits[tree_of]
    owner = tree_of[is_split, None]

    local = np.column_stack([joined("left_child"), joined("right_child")]).astype(np.int64)
    children = np.column_stack([nodes, nodes]).astype(np.int32)
    children[is_split] = roots[owner] + np.where(local < 0, n_splits[owner] + ~local, local)
    feature, gap_goes_right = np.zeros(len(nodes), np.int32), np.zeros(len(nodes), bool)
    threshold, value = np.zeros((2, len(nodes)), np.float32)
    feature[is_split], value[~is_split] = joined("split_feature"), joined("leaf_value")
    gap_goes_right[is_split] = joined("decision_type").astype(np.int64) & 2 == 0
    # Rounded down, a threshold sends every single-precision feature the same way as before.
    exact = np.clip(joined("threshold"), -1e38, 1e38)
    rounded = exact.astype(np.float32)
    threshold[is_split] = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Forest(
        n_features, n_scores, roots.astype(np.int32), feature, threshold, gap_goes_right, children, value
    )


def _parameters(training: Training, growth: Growth) -> dict[str, Any]:
    n_classes = training.task.n_classes
    with thread_limit() as n_threads:
        return {
            "objective": "multiclass" if n_classes > 2 else "binary" if n_classes else "regression",
            "num_class": training.loss.n_scores,
            "boost_from_average": False,
            "learning_rate": growth.rate,
            "num_leaves": growth.leaves,
            "min_data_in_leaf": growth.leaf_rows,
            "lambda_l2": growth.penalty,
            "feature_fraction_bynode": 1.0,
            "feature_fraction": growth.columns,
            "bagging_fraction": growth.rows if len(training.data) > 20 else 1.0,
            "bagging_freq": 1,
            "extra_trees": growth.random_splits,
            "max_bin": int(np.clip(len(training.data) / 20, 31, 255)),
            "feature_pre_filter": False,
            "seed": training.seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": n_threads,
            "verbosity": -1,
        }


def _import_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise ImportError(
            "LightGBM, which grows nanlearn's trees, could not load the system's OpenMP library. "
            "Install it with `apt install libgomp1`, or `brew install libomp` on macOS."
        ) from error
    return lightgbm
