"""Overall fit, from the margins of single items and of pairs."""
