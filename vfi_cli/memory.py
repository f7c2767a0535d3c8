"""The C allocator's settings, which decide much of a conversion's speed and size."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # from malloc.h


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse large buffers, where it would ask the kernel for fresh pages every frame.

    Threads that start afterwards share one heap, so that what one frees serves the others.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_TOP_PAD, 64 << 20)  # a whole heap of an earlier thread, so that it is kept too
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
