"""Models of X, and the belief that each gives over a row's missing cells. Arrays only."""
