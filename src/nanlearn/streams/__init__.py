"""Tables that are not held in memory: files read batch by batch, and Dask."""

from nanlearn.streams.budget import memory_budget
from nanlearn.streams.cluster import use_cluster
from nanlearn.streams.sources import Files

__all__ = ["Files", "memory_budget", "use_cluster"]
