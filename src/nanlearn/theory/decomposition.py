"""Where the risk of a linear rule on zero-filled rows comes from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RiskDecomposition:
    """risk = complete + missing_cost + imputation_cost + estimation error.

    Attributes
    ----------
    complete : R*, the best risk with every cell observed.
    missing : R*_miss, the best risk with the gaps.
    imputed : R*_imp, the best risk of a rule linear in the zero-filled row.
    """

    complete: float
    missing: float
    imputed: float

    @property
    def missing_cost(self) -> float:
        """Delta_miss, the information that the gaps destroy. No method wins it back."""
        return self.missing - self.complete

    @property
    def imputation_cost(self) -> float:
        """Delta_imp, the price of one linear rule for all patterns."""
        return self.imputed - self.missing

    @property
    def bias(self) -> float:
        """B = Delta_miss + Delta_imp."""
        return self.imputed - self.complete

    def estimation_error(self, risk: float) -> float:
        """The part of a fitted linear rule's `risk` that more rows would remove."""
        return risk - self.imputed
