from nanlearn.cli.options import Jobs, Level, ModelPath, Reading, Scale, TablePath, Truth, Unavailable


def evaluate(
    model: ModelPath,
    table: TablePath,
    *,
    target: Truth = None,
    level: Level = None,
    unavailable: Unavailable = None,
    jobs: Jobs = None,
    reading: Reading,
    scale: Scale,
) -> None:
    """Score a model on rows whose target is known.

    Use rows that it was not fitted on. The scores come for all rows, and by their number of gaps.
    """
    from nanlearn.cli.work.display import progress, show
    from nanlearn.cli.work.reading import at_scale, labelled_files, read_model
    from nanlearn.cli.work.scores import score_table
    from nanlearn.core.threads import thread_limit

    with at_scale(scale), thread_limit(jobs), progress("Predicting"):
        fitted = read_model(model)
        files, target = labelled_files(table, fitted, target, reading, unavailable)
        scores = score_table(fitted, files, target, level, unavailable)
    show(scores)
