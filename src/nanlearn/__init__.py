"""Predict from tables with missing values."""
