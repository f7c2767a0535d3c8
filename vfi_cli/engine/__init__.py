"""The parts of the interpolator: from planes to a prediction, and from that to planes."""
