"""Writing: the choice of container and encoder, and the streams that go beside the picture."""
