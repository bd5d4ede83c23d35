"""What every layer shares: arrays with gaps, errors, threads and sums over chunks."""
