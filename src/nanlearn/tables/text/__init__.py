"""Cells of text to gaps, numbers, dates and booleans, for files and dataframes alike."""
