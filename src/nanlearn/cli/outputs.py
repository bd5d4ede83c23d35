"""Checks on an output path, made before the long work."""

from nanlearn.core.atomic import check_output

__all__ = ["check_output"]
