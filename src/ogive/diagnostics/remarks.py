"""How a diagnostic says that it is absent or partial."""

SAMPLED = "To bound the time, the checks of items use a random sample"  # opens a remark


class NotApplicable(Exception):
    """A diagnostic cannot be computed for this fit. The message says why."""
