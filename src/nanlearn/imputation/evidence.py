"""What a belief tells the model of one column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nanlearn.beliefs.belief import Belief
from nanlearn.beliefs.encoder import QUANTITY, Encoder
from nanlearn.core.data import Bools, Floats, Ints
from nanlearn.imputation.links import Prediction


class Evidence(NamedTuple):
    """What the rest of n rows says about one column.

    guesses : (G, n, K), the belief's means. A quantity has one for each of its encoded forms, and a category
        has the probabilities of its states.
    sd : (n,), the belief's of the column's last encoded form.
    filled, encoded : (n, D), the encoded rows with and without their gaps filled.
    """

    guesses: Floats
    sd: Floats
    filled: Floats
    encoded: Floats
    n_quantities: int

    @classmethod
    def of(cls, belief: Belief, Z: Floats, encoder: Encoder, blocks: list[Ints]) -> list["Evidence"]:
        """On each of the `blocks` of encoded columns, which must be gaps in Z."""
        directions = np.zeros((encoder.width, len(blocks)))
        directions[[block[-1] for block in blocks], np.arange(len(blocks))] = 1
        return [
            cls(
                belief.mean.T[block, :, None]
                if encoder.state[block[0]] == QUANTITY
                else belief.level_probabilities(block, encoder.centre[block])[None],
                sd,
                belief.mean,
                Z,
                encoder.n_quantities,
            )
            for block, sd in zip(blocks, np.sqrt(belief.variance_along(directions)).T, strict=True)
        ]

    def rows(self, index: Ints | Bools) -> "Evidence":
        arrays = self.guesses[:, index], self.sd[index], self.filled[index], self.encoded[index]
        return Evidence(*arrays, self.n_quantities)

    def without_other_cells(self) -> "Evidence":
        """Enough for a link. The rest of the row is most of what there is to copy."""
        return self._replace(filled=self.filled[:, :0], encoded=self.encoded[:, :0])

    @staticmethod
    def joined(parts: Sequence["Evidence"]) -> "Evidence":
        guesses, sd, filled, encoded, _ = zip(*parts, strict=True)
        arrays = np.concatenate(guesses, axis=1), np.concatenate(sd), np.vstack(filled), np.vstack(encoded)
        return Evidence(*arrays, parts[0].n_quantities)

    def prediction(self, best: Floats) -> Prediction:
        return Prediction(best[:, 0], self.sd, self.guesses[-1, :, 0])
