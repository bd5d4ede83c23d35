"""Whether more rows or fewer gaps would help more.

Neither can be tried on the table at hand, but their opposites can: half the rows, and twice the gaps. If loss
falls as 1 / rows and rises in step with the gaps, twice the rows or half the gaps gains half that cost.
"""

import numpy as np

from nanlearn.diagnostics.frames import Record
from nanlearn.diagnostics.study import Study
from nanlearn.diagnostics.targets import clear_sign

N_DRAWS = 4


def rows_or_gaps(study: Study) -> Record:
    """`verdict` is "rows", "gaps", "either" if both matter about alike, or "neither"."""
    targets, usual = study.targets, study.auto.losses()
    fewer_rows = study.losses(
        "Auto on half the rows", lambda split: split.halved().auto().outputs(split.held)
    )

    recorded, rng = ~study.gaps_in_use[study.held], np.random.default_rng(study.seed)
    chance = np.sum(~recorded, axis=0) / np.maximum(recorded.sum(axis=0), 1)
    draws = [study.auto.losses(recorded & (rng.random(recorded.shape) < chance)) for _ in range(N_DRAWS)]
    more_gaps = usual + np.mean(np.array(draws) - usual, axis=0)

    costs = {"rows": targets.versus(fewer_rows, usual), "gaps": targets.versus(more_gaps, usual)}
    matter = [name for name, cost in costs.items() if clear_sign(cost) > 0]
    ahead = {1: "rows", -1: "gaps"}.get(clear_sign(targets.versus(fewer_rows, more_gaps)))
    verdict = "neither" if not matter else ahead if ahead in matter else "either"
    return {"half_the_rows": costs["rows"], "twice_the_gaps": costs["gaps"], "verdict": verdict}
