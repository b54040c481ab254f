"""Test forms: equating two, selecting a short one, and choosing the next item of an adaptive one."""
