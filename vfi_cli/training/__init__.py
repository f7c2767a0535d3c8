"""Training. It imports without PyAV, which only video footage needs."""
