"""`mxcvt evaluate`, which is also `python -m mxcvt.evaluate`. It has no API of its own."""
