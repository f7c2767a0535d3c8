"""Cuts, flashes and repeated frames, each decided from the frames around it alone."""
