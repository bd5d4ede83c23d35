"""Heads: from beliefs to the target."""
