"""Stages keep their order, and an error in one stops the others."""

import threading
import time
from itertools import count

import cv2
import pytest

from vfi_cli.convert.threads import few_opencv_threads, read_ahead, write_behind


def test_an_interrupted_writer_leaves_no_item_out():
    for last in range(200):
        written, started = [], threading.Event()

        def write(item, written=written, started=started):
            started.set()
            time.sleep(0)
            written.append(item)

        with pytest.raises(KeyboardInterrupt), write_behind(write, 200) as submit:
            for item in range(last):
                submit(item)
            assert not last or started.wait(60)
            raise KeyboardInterrupt
        assert written == list(range(len(written)))
        assert written or not last


def test_a_reader_stays_just_ahead_and_is_closed():
    made = []

    def endless():
        try:
            for item in count():
                made.append(item)
                yield item
        finally:
            made.append("closed")

    with read_ahead(endless(), 2) as items:
        assert [next(items), next(items)] == [0, 1]
    assert made[-1] == "closed"
    assert len(made) <= 7


def test_a_readers_error_comes_after_its_items():
    with read_ahead((1 / item for item in (1, 0)), 4) as items:
        assert next(items) == 1
        with pytest.raises(ZeroDivisionError):
            next(items)


def test_opencv_gets_its_threads_back_after_an_error():
    own = cv2.getNumThreads()
    cv2.setNumThreads(8)
    given = cv2.getNumThreads()
    with pytest.raises(KeyError), few_opencv_threads():
        during = cv2.getNumThreads()
        raise KeyError
    after = cv2.getNumThreads()
    cv2.setNumThreads(own)
    assert after == given and during < given
