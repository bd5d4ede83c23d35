"""Every estimator is at home in scikit-learn."""

import pytest
from every_estimator import NAMES, QUICK, make
from sklearn.utils.estimator_checks import parametrize_with_checks

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

WEIGHTS_ARE_NOT_REPEATS = {
    "Auto": "trees and held-out rows see a repeated row as several",
    "NeuMiss": "a repeated row falls into several batches",
    "ZeroImputedSGD": "a repeated row takes several steps",
}


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": reason
        for prefix, reason in WEIGHTS_ARE_NOT_REPEATS.items()
        if type(estimator).__name__.startswith(prefix)
    }


@parametrize_with_checks(
    [make(name, **QUICK.get(name, {})) for name in NAMES], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)
