"""Every threshold of the search, with its reason. Gains are shares of the held-out loss."""

# Which rows are held out.
MAX_SEARCH_ROWS = 110_000
"""Candidates are compared on this many rows. More would hardly change a choice."""
ENOUGH_HELD_OUT = 10_000
"""Once this many rows are held out, the other folds are skipped, for the same reason."""
USUALLY_ENOUGH = 2500
"""The same, unless the search is thorough. Half as many cost 0.25% of the loss, and more gained nothing."""
ENOUGH_GROUPS = 100
"""Rows of one group count as one, so a long table of few groups still runs every fold."""
MANY_CELLS = 3_000_000
"""On a table this large each fold is costly, so two are run, unless groups are few or a class is rare."""
FIRST_FOLDS = 2
"""Every candidate runs on these. They keep two cores busy, and are enough to drop the losers."""

# When a candidate stops.
LEAST_BOOSTING_GAIN = 7e-4
"""A stage of boosting must gain this much, as each one slows every later prediction."""
COSTLY_GAIN = 0.005
"""What a costly head that lags must add to the blend, with each stage and then to run on every fold."""
KEEPS_UP = 1.2
"""It lags above this many times the lowest loss in a thorough search, and in another unless it leads."""

# Which candidates go on to the other folds.
WORTHWHILE_GAIN = 0.002
"""A candidate goes on if it might still take this off the blend's loss. Less is within the seed's noise."""
CLEARLY = 1.0
"""Standard errors by which a less likely model of X must win, so that noise does not choose it."""

# When a smooth head chooses the model of X again.
FAR_AHEAD, SURELY = 0.95, 4.0
"""Under this share of the base heads' loss, by this many standard errors, it shows that the target is not
linear, and so that they were poor guides to the model of X."""
CLOSE_BEHIND = 1.08
"""The head that chooses may have this many times the loss of the best smooth one, which may be costlier."""

# Which boosted heads are tried after the first.
GAIN_OVER_SMOOTH = 0.02
"""In a thorough search, what trees must take off a smooth head's loss, or that head has the right form."""
CONCLUSIVE_ROWS = 8000
"""If the first gains nothing over a base head on this many held-out rows, the others would not either. On
fewer they are tried anyway, as trees steady a linear fit."""
LARGE_GAIN, LASTING_STAGES = 0.1, 6
"""If the first gains this much, the target is far from linear. If it also keeps gaining for this many stages,
columns interact in ways that the belief cannot make up for, and an outage needs a fallback."""

# The blend.
WEIGHT_PENALTY = 30.0
"""Deviance that pulls the weights toward equal ones. It matters only on few rows, where the best is luck."""
SUM_PENALTY = 30.0
"""Deviance that pulls their sum toward 1. Log-odds may need rescaling, so it is not forced there."""
FIRM_SUM_PENALTY = 1000.0
"""The same, for scores with departures. They also carry the shape of a baseline, which needs no rescaling."""
LONGEST_LAG = 3.0
"""Standard errors. On many rows every other candidate is surely behind the best, yet may add something."""
SMALLEST_WEIGHT = 0.02
NEGLIGIBLE_CHANGE = 1e-3
"""A head with less weight, or whose removal moves the scores by less than this share of the loss, is not
worth its time to predict."""

# The final fit.
SEARCH_SHARE = 0.4
"""Of a time budget. The final fit and the calibration take the rest."""
BOOSTING_WORK = 180_000
"""Rows times stages. Up to this, the final fit takes more and smaller steps, which average out chance."""
SERIOUS_HARM = 0.15
MOST_FALLBACKS = 2
"""A column whose outage adds this share to the loss gets a head fitted without it. Each costs a whole fit."""
