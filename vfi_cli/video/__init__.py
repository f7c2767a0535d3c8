"""Everything that touches PyAV: probing, reading, choosing a codec, writing, copying tracks."""
