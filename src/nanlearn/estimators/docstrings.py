"""The numpydoc entries that several estimators share. A docstring includes one with a line `$name`."""

from inspect import cleandoc, isfunction
from string import Template
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_ENTRIES = {
    "common_parameters": """
        missing_codes : list, or dict from column to list, optional
            Values that stand for a gap, such as -99.
        categorical : list of columns, default=()
            Columns of numbers to read as categories.
        detect : "auto" or collection of "codes", "typos", "groups" and "time", default="auto"
            What to look for without being told: values such as -999 that stand for a gap, values too far to
            be believed, rows of one person, and an order in time. "auto" is all of them, or none for a
            published rule. () is none.
        n_jobs : int, optional
            The most threads to use. By default, every core allowed.""",
    "random_state": """
        random_state : int, Generator, RandomState or None, default=0
            Seeds every random choice of the fit.""",
    "cv": """
        cv : int, "time", splitter or list of splits, optional
            How rows are held out. By default up to six shuffled folds, which keep together the rows of a
            group and the copies of a row. "time" assumes time order, and holds out later ones.""",
    "time_budget": """
        time_budget : float, optional
            Seconds to aim for. The search then tries more models and is cut short to meet it, so the
            result depends on the machine.""",
    "class_weight": """
        class_weight : "balanced" or dict from class to float, optional
            Multiplies each row's weight. Probabilities then describe the reweighted population.""",
    "gaussian_parameters": """
        mechanism : {"auto", "random", "mask", "self-masking", "factor"}, default="auto"
            Why cells are missing. "random" is exact under MCAR and MAR. "mask" adds the gaps as columns, so
            that they inform the other cells. "self-masking" lets each column hide its own high, low or
            middling values. "factor" is "random" with a low-rank covariance, for wide tables. "auto" chooses
            on held-out rows.
        margins : {"auto", "linear", "log", "softened", "normal"}, default="auto"
            Whether each column keeps its shape, has its logarithm taken if it is positive and skewed, is
            brought halfway to a normal one, or all the way. "auto" chooses on held-out rows.""",
    "imputer": """
        imputer : {"gaussian", "mean", "zero", "mice"} or scikit-learn transformer, default="gaussian"
            "gaussian" is the conditional mean under a Gaussian fitted by EM. "mice" is scikit-learn's
            IterativeImputer on standardised columns. Neither it nor a transformer sees sample weights.""",
    "imputer_parameters": """
        fill : {"mean", "possible"}, default="mean"
            What `transform` gives a quantity. "mean" has the least squared error, and in a float column of 0s
            and 1s it is the probability of a 1. "possible" is the nearest value that the column takes, such
            as 0 or 1, or a whole number. A column of an integer type always gets that.
        not_applicable : {"fill", "empty"}, default="fill"
            What becomes of a cell that does not apply, by its kind or because another column says so, and of
            a column that was empty in training.""",
    "mask": """
        mask : bool, default=True
            Whether the learner also gets an indicator for each quantity that had gaps in training.""",
    "min_count": """
        min_count : int or "threshold", default=5
            The fewest training rows, whatever their weights, for which a pattern gets a model. "threshold"
            is one more than the number of columns. At 1, a lone row's pattern stores that row's target.""",
    "radius": """
        radius : float, optional
            A row with a quantity larger than this in size is left to the fallback, in training and after.""",
    "neumiss_parameters": """
        form : {"shared", "original", "low-rank"}, default="shared"
            "shared" (2021) has one W, and its head reads the last h. "original" (2020) has a W for each
            layer, and its head reads the row with its gaps filled from the last h. "low-rank" is ours: its W
            is that of a factor model, and refills the gaps. Tables of over 1,000 columns always get it.
        depth : int, optional
            The number of NeuMiss layers. By default 100, or 20 in the original form; fewer on wide tables.
        hidden_layer_sizes : tuple of int, default=()
            The ReLU layers of a network beside the linear head, for a non-linear target.
        learning_rate : float, default=0.01
            Adam's rate, which each part of the network scales to its size.
        weight_decay : float, default=0.01
            Decoupled decay of the ReLU network's weights.
        batch_size : int, optional
            Rows in a step. By default 256, or 64 under 2,000 rows.
        max_epochs : int, default=300
            An epoch is a pass over the rows, held to between 8 and 400 steps.
        validation_fraction : float, default=0.1
            The share of rows held out for early stopping, up to 20,000 rows.
        patience : int, optional
            Stop after this many epochs without progress. By default 5, or 15 with hidden layers.""",
    "common_attributes": """
        n_features_in_ : int
            The number of columns seen in fit.
        feature_names_in_ : ndarray of shape (n_features_in_,)
            Their names, if they had any.""",
    "classes_": """
        classes_ : ndarray of shape (n_classes,)
            The labels, in the order of `predict_proba`'s columns.""",
    "search_attributes": """
        trials_ : tuple of Trial
            Each candidate's `name`, held-out `loss` and `weight`, and the number of `rows` that scored it.
        held_out_loss_ : float
            The chosen model's loss. A little optimistic, as the same rows chose it.""",
    "neumiss_attributes": """
        depth_ : int
            The number of NeuMiss layers.
        validation_losses_ : ndarray
            At the start, then after each epoch. They are optimistic: the EM fit saw these rows, and they
            chose the epoch.""",
    "training_data": """
        X : table of shape (n_samples, n_features)
            NumPy, pandas, polars or Arrow, with numbers, text, booleans and dates as they are. Or a path or
            a Dask dataframe, which is streamed if it is large; the other arguments then name its columns.
        y : array-like of shape (n_samples,)
            The target, without gaps.""",
    "X": """
        X : table of shape (n_samples, n_features)
            Columns match those of fit by name, or by position in an array. Any cell may be a gap.
            A path or a Dask dataframe is read batch by batch.""",
    "unavailable": """
        unavailable : column names or bool array shaped like X, optional
            Gaps that say nothing about the row, as when a sensor is down. Other gaps are taken to be like
            those in training, where being missing may have carried information. A name disregards the whole
            column, and "name:gaps" keeps its recorded values.""",
}

_PAPERS = {
    "le_morvan_2020a": """
        Le Morvan, Prost, Josse, Scornet and Varoquaux (2020). Linear predictor on linearly-generated data
        with missing values: non consistency and solutions. AISTATS.""",
    "le_morvan_2020b": """
        Le Morvan, Josse, Moreau, Scornet and Varoquaux (2020). NeuMiss networks: differentiable programming
        for supervised learning with missing values. NeurIPS.""",
    "le_morvan_2021": """
        Le Morvan, Josse, Scornet and Varoquaux (2021). What's a good imputation to predict with missing
        values? NeurIPS.""",
    "ayme_2022": """
        Ayme, Boyer, Dieuleveut and Scornet (2022). Near-optimal rate of consistency for linear models with
        missing values. ICML.""",
    "ayme_2023": """
        Ayme, Boyer, Dieuleveut and Scornet (2023). Naive imputation implicitly regularizes high-dimensional
        linear models. ICML.""",
    "rubin_1987": """
        Rubin (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.""",
    "dempster_1977": """
        Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
        Journal of the Royal Statistical Society, Series B, 39(1).""",
}

_TEXTS = {name: cleandoc(text) for name, text in _ENTRIES.items()} | {
    name: cleandoc(text).replace("\n", "\n   ") for name, text in _PAPERS.items()
}


def documented(cls: Class) -> Class:
    """Put the shared entries into the docstrings of a class and of its own methods."""
    for each in [cls, *filter(isfunction, vars(cls).values())]:
        if each.__doc__:
            each.__doc__ = Template(cleandoc(each.__doc__)).substitute(_TEXTS)
    return cls
