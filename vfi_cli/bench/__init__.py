"""Scores and timings. `layouts` and `metrics` import without torch or PyAV."""
