"""What is refused, all of it well above real use."""

LONGEST_SIDE_PIXELS = 16384
MOST_PIXELS = 8192 * 8192
HIGHEST_FACTOR = 1000
HIGHEST_RATE = 4000  # frames a second; some containers have a lower limit of their own
LOWEST_RATE = 0.01
LONGEST_GAP_SECONDS = 3600
MOST_WORKERS = 256
