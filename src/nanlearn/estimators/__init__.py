"""Thin scikit-learn classes that validate, delegate and store."""
