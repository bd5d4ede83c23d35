def demo() -> None:
    """See it predict from a real health survey with gaps."""
    from nanlearn.cli.work.display import progress, show

    with progress("Fitting (the first run also compiles kernels)"):
        from nanlearn.cli.work.tour import tour

        sections = tour()
    show(*sections)
