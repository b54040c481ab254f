"""Commands that run several fits and set them side by side."""
