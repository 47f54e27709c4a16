"""Running a language model of transformers on text, for `calibrate` and `evaluate`."""
