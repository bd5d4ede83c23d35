"""The two ways in which nanlearn speaks up."""


class InputError(ValueError):
    """A mistake that the user can mend. The message names the culprit, the reason and the way out."""


class DataNotice(UserWarning):
    """Something in the data that the user should know, though the work goes on."""
