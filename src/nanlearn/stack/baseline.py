"""Mean imputation and a linear model on the same folds, for users to compare with."""

import numpy as np

from nanlearn.core.data import Floats
from nanlearn.stack.menu import LINEAR
from nanlearn.beliefs.model import BeliefSpec
from nanlearn.stack.race import Candidate, Course, Lane


def baseline_scores(course: Course) -> Floats:
    candidate = Candidate(Lane(course, BeliefSpec("mean")), LINEAR)
    candidate.race(len(course.folds))
    return candidate.scores(len(course.folds))
