"""Stages on threads of their own, behind short queues. Their errors are raised in the caller."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import cv2

_JOIN_SECONDS = 2  # a thread that waits for standard input cannot be stopped
_CORES_PER_OPENCV_THREAD = 4


@contextmanager
def few_opencv_threads() -> Iterator[None]:
    """Several frames at once already fill the cores, and OpenCV's threads spin while they wait."""
    count = cv2.getNumThreads()
    cv2.setNumThreads(max(1, count // _CORES_PER_OPENCV_THREAD))
    try:
        yield
    finally:
        cv2.setNumThreads(count)


@contextmanager
def read_ahead[Item](items: Generator[Item, None, None], depth: int) -> Iterator[Iterator[Item]]:
    """Start on `items` at once, and keep up to `depth` of them ready."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(depth)
    stopping = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if stopping.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def consume() -> Iterator[Item]:
        while (message := ready.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            yield message[0]

    thread = threading.Thread(target=produce, name="vfi reader", daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        stopping.set()
        with suppress(queue.Empty):
            while True:
                ready.get_nowait()
        thread.join(_JOIN_SECONDS)


@contextmanager
def write_behind[Item](
    write: Callable[[Item], None], depth: int
) -> Iterator[Callable[[Item], None]]:
    """Yield a `write` that returns at once unless `depth` items are waiting.

    However it ends, the items that were written are the first ones, with none left out.
    """
    waiting: deque[Future[None]] = deque()
    stopped = threading.Event()

    def write_unless_stopped(item: Item) -> None:
        try:
            if not stopped.is_set():
                write(item)
        except BaseException:
            stopped.set()
            raise

    def submit(item: Item) -> None:
        waiting.append(executor.submit(write_unless_stopped, item))
        while waiting and (len(waiting) > depth or waiting[0].done()):
            waiting.popleft().result()

    executor = ThreadPoolExecutor(1, "vfi writer")
    try:
        yield submit
        for future in waiting:
            future.result()
    finally:
        # Not by cancelling, in which the thread can take an item from behind a cancelled one.
        stopped.set()
        executor.shutdown()
