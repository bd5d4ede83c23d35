"""What a head reads, what it gives, and what it learns from."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from threading import RLock
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.beliefs.model import BeliefModel, JointFit
from nanlearn.core.chunks import Chunks, InMemory, even_slices, in_memory
from nanlearn.core.data import Dataset, Floats, Ints, Rows
from nanlearn.families import Family, Task
from nanlearn.families.strata import stratified_sample

Result = TypeVar("Result")

TUNING_ROWS = 20_000
"""Penalties, frequencies and patterns are chosen on this many rows. Coefficients use them all."""
SMALL_BATCH_ROWS = 2500
"""Hundreds of features of this many rows stay in the processor's cache."""


@dataclass(frozen=True)
class ConditionedRows:
    """Rows, and the belief over their D encoded columns. source : (D,), the table column behind each."""

    rows: Rows
    belief: Belief
    source: Ints
    _known: dict[Hashable, tuple[object, Any]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, rows: Rows, beliefs: BeliefModel) -> "ConditionedRows":
        return cls(rows, beliefs.believe(rows), beliefs.encoder.source)

    def once(self, method: Callable[..., Result], *arguments: Hashable) -> Result:
        """`method(self, *arguments)`, worked out once for all the heads. They must not write to it."""
        key = id(method.__self__), method.__name__, arguments  # type: ignore[attr-defined]
        if key not in self._known:
            # Holding the method keeps its owner alive, and so its id taken.
            self._known[key] = method, method(self, *arguments)
        return self._known[key][1]


class Head(Protocol):
    def scores(self, given: ConditionedRows) -> Floats:
        """(n, n_scores), averaged over the belief."""

    def assess(self, given: ConditionedRows) -> tuple[Floats, Floats]:
        """The scores, and the variance (n,) that they would show if the gaps were filled in."""


class TrainingBatch(NamedTuple):
    given: ConditionedRows
    y: Floats
    weight: Floats

    @classmethod
    def of(cls, data: Dataset, beliefs: BeliefModel) -> "TrainingBatch":
        return cls(ConditionedRows.of(Rows(data.X), beliefs), data.y, data.weight)


@dataclass(frozen=True)
class Training:
    """Rows to learn from, under one model of X.

    data : the rows in memory.
    stream : all the rows, if `data` is only a sample of them.
    """

    data: Dataset
    task: Task
    fit: JointFit
    seed: int = 0
    stream: Chunks[Dataset] | None = field(default=None, repr=False)
    _known: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: AbstractContextManager[Any] = field(default_factory=RLock, init=False, repr=False)

    def once(self, name: str, work: Callable[[], Result]) -> Result:
        """What one head works out and others can use."""
        with self._lock:
            if name not in self._known:
                self._known[name] = work()
        return self._known[name]

    @property
    def family(self) -> Family:
        return self.task.family

    @property
    def is_sampled(self) -> bool:
        return self.stream is not None or len(self.data) > TUNING_ROWS

    @cached_property
    def covariance(self) -> Floats:
        """Of complete encoded rows. It is that of the belief about a row with every cell unavailable."""
        unknown = self.fit.model.believe(Rows(self.data.X[:1]).blank(np.ones(1, bool)))
        return unknown.times(np.eye(unknown.mean.shape[1]))[0]

    @cached_property
    def sample(self) -> TrainingBatch:
        """The rows to tune on."""
        return TrainingBatch.of(self._sampled, self.fit.model)

    @cached_property
    def sample_batches(self) -> InMemory[TrainingBatch]:
        """The same rows in small batches, for heads that make many features of each."""
        parts = even_slices(len(self._sampled), SMALL_BATCH_ROWS)
        if len(parts) == 1:
            return InMemory([self.sample])
        return InMemory([self._sampled[part] for part in parts]).map(TrainingBatch.of, self.fit.model)

    @cached_property
    def in_memory(self) -> InMemory[TrainingBatch]:
        if len(self.data) <= TUNING_ROWS:
            return InMemory([self.sample])
        return in_memory(self.data).map(TrainingBatch.of, self.fit.model)

    @property
    def every_row(self) -> Chunks[TrainingBatch]:
        return self.in_memory if self.stream is None else self.stream.map(TrainingBatch.of, self.fit.model)

    @cached_property
    def _sampled(self) -> Dataset:
        return stratified_sample(self.data, TUNING_ROWS, self.family, self.seed)[1]
