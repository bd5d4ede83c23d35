"""Laws of complete rows, each able to condition on the cells that a row shows."""
