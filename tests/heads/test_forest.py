import numpy as np
import pytest
from both_ways import both_ways
from numpy.testing import assert_allclose, assert_array_equal

from nanlearn.heads.forest import MOST_WALKED, TILE_ROWS, Features, Forest


def random_forest(rng, leaves, n_scores):
    """Of six trees. Thresholds and values are coarse, so that some tie."""
    roots, children = [], []
    for _ in range(6):
        roots.append(len(children))
        children.append([roots[-1]] * 2)
        for _ in range(leaves - 1):
            leaf = rng.choice([k for k in range(roots[-1], len(children)) if children[k][0] == k])
            children[leaf] = rng.permutation([len(children), len(children) + 1]).tolist()
            children += [[len(children)] * 2, [len(children) + 1] * 2]
    threshold, value = rng.normal(size=(2, len(children))).round(1).astype(np.float32)
    feature, goes_right = rng.integers(3, size=len(value), dtype=np.int32), rng.random(len(value)) < 0.5
    return Forest(3, n_scores, np.int32(roots), feature, threshold, goes_right, np.int32(children), value)


def walked(forest, row):
    scores = np.zeros(forest.n_scores)
    for tree, node in enumerate(forest.roots):
        while forest.children[node, 0] != node:
            x = row[forest.feature[node]]
            is_right = forest.gap_goes_right[node] if np.isnan(x) else x > forest.threshold[node]
            node = forest.children[node, int(is_right)]
        scores[tree % forest.n_scores] += forest.value[node]
    return scores


@pytest.mark.parametrize(("leaves", "n_scores"), [(1, 1), (2, 3), (40, 1), (40, 2)])
@pytest.mark.parametrize("n_rows", [1, MOST_WALKED, MOST_WALKED + 1, TILE_ROWS, TILE_ROWS + 1])
def test_any_batch_gets_the_scores_of_a_plain_walk(leaves, n_scores, n_rows):
    rng = np.random.default_rng(leaves)
    forest, rows = (
        random_forest(rng, leaves, n_scores),
        rng.normal(size=(n_rows, 3)).round(1).astype(np.float32),
    )
    rows[rng.random(rows.shape) < 0.2] = np.nan
    rows[-1] = 3e38, -3e38, np.nan
    with both_ways():
        scores = forest.scores(Features(rows))
    assert_allclose(scores, [walked(forest, row) for row in rows], atol=2e-6)
    assert_array_equal(scores, np.vstack([forest.scores(Features(row[None])) for row in rows]))


def test_joined_forests_add_up():
    rng = np.random.default_rng(0)
    parts, rows = [random_forest(rng, leaves, 2) for leaves in (5, 1, 9)], Features(rng.normal(size=(50, 3)))
    assert_allclose(Forest.joined(parts).scores(rows), sum(part.scores(rows) for part in parts), atol=1e-12)
