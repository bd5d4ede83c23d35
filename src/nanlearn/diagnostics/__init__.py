"""Questions about a fitted model or a table, each answered by one dataframe.

`measure`, `contributions`, `formulas` and `outages` need only a fitted model, and load no scikit-learn.
The others work on a `Study`: the user's table, cut into folds.
"""
