"""One module an experiment. Its `plan(quick)` says what to measure, and how to read the result."""
