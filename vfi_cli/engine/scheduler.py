"""Make the frames between pairs: in batches, and directly or by halving."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from vfi_cli.engine.estimator import Estimator
from vfi_cli.engine.frames import DeviceFrame, FramePair, PairContext, Size
from vfi_cli.engine.render import Renderer
from vfi_cli.errors import VfiError
from vfi_cli.models.base import Mode

NODES = 16  # recursion stops at sixteenths
MAX_BATCH = 16
CPU_BATCH_PIXELS = 1 << 18  # batching on a CPU only saves Python's time, and costs cache
FAST_BATCH = 4  # at the fast quality, the network sees any picture as a small one
RENDER_BYTES_PER_PIXEL = 96
CPU_RENDER_BYTES_PER_PIXEL = 32  # OpenCV needs no sampling grids
HELD_BYTES_PER_PIXEL = 12  # by each pair of a batch
USUAL_THREADS, MAX_THREADS = 4, 8  # more would queue for Python's interpreter lock
LIGHT_THREADS_BYTES = 800 << 20  # half of what a whole conversion of 1080p may take

# Each is a frame to make: a pair, and a time in it.
type Requests = Sequence[tuple[PairContext, float]]


class CpuThreadPool:
    """Several frames at once, which keeps CPU cores busier than sharing out each operation."""

    def __init__(self, count: int, cores: int) -> None:
        self.count = count
        # The threads must not refer to this object, or it and they would never end.
        self._pool = ThreadPoolExecutor(count, "vfi-model", _use_cores, (cores // count,))

    def map[Item, Output](
        self, work: Callable[[Item], Output], items: Sequence[Item], always: bool = False
    ) -> list[Output]:
        """A lone item gets all the cores, unless `always`: rounding depends on how many it has."""
        work = torch.inference_mode()(work)
        if self.count == 1 or (len(items) <= 1 and not always):
            return [work(item) for item in items]
        results = list(self._pool.map(work, items))
        # New threads inherit the last value set anywhere, which was a pool thread's.
        torch.set_num_threads(torch.get_num_threads())
        return results


@contextmanager
def one_core() -> Iterator[None]:
    """For many small operations, at each of which cores would wait for a busy one."""
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would overwrite its setting
    torch.set_num_threads(count)


class BatchScheduler:
    """Deals the frames that are wanted into batches that fit in memory."""

    def __init__(self, estimator: Estimator, mode: Mode, batch_size: int | None) -> None:
        self.estimator, self.mode = estimator, mode
        self._cores = torch.get_num_threads() if estimator.device.type == "cpu" else 1
        self._pools: dict[int, CpuThreadPool] = {}
        self._render = Renderer(estimator.device, estimator.fast)
        self._asked_batch = batch_size
        self._largest_batch = batch_size or MAX_BATCH  # halved when memory runs out

    def pool(self, size: Size) -> CpuThreadPool:
        """The threads for frames of this size, which share all the cores."""
        count = self._thread_count(size)
        if count not in self._pools:
            self._pools[count] = CpuThreadPool(count, self._cores)
        return self._pools[count]

    def capacity(self, size: Size) -> int:
        """How many frames of this size are best made together."""
        return self._batch(size) * self._thread_count(size)

    def make[Output](
        self, requests: Requests, finish: Callable[[DeviceFrame], Output], repeatable: bool = False
    ) -> list[Output]:
        """The frame for each request, passed through `finish` as soon as it can be.

        A `repeatable` frame has the same bits whatever is made with it, and is slower if alone.
        """
        if self.mode == "direct":
            return self._direct(requests, finish, repeatable)
        wanted = [(context, round(t * NODES)) for context, t in requests]
        nodes = {(context, 0): context.pair.first for context, _ in wanted}
        nodes |= {(context, NODES): context.pair.second for context, _ in wanted}
        half = NODES // 2
        while half:
            # The middle of each interval of this length that has a wanted node inside.
            due = [(context, n - n % (2 * half) + half) for context, n in wanted if n % (2 * half)]
            due = list(dict.fromkeys(due))
            pairs = (FramePair(nodes[x, n - half], nodes[x, n + half]) for x, n in due)
            halves = [(PairContext(pair), 0.5) for pair in pairs]
            middles = self._direct(halves, lambda frame: frame, repeatable)
            nodes.update(zip(due, middles, strict=True))
            half //= 2
        return [finish(nodes[node]) for node in wanted]

    def _direct[Output](
        self, requests: Requests, finish: Callable[[DeviceFrame], Output], repeatable: bool
    ) -> list[Output]:
        def run(batch: Requests) -> list[Output]:
            contexts = [context for context, _ in batch]
            return list(map(finish, map(self._render, contexts, self.estimator.predict(batch))))

        made: list[Output] = []
        while len(made) < len(requests):
            size = requests[len(made)][0].pair.first.size
            batch, pool = self._batch(size), self.pool(size)
            # Several threads queue for all the work, so that none waits for another.
            group = requests[len(made) :][: batch if pool.count == 1 else None]
            batch = min(batch, math.ceil(len(group) / pool.count))
            try:
                self._prepare(group, batch, pool, repeatable)
                made += itertools.chain(
                    *pool.map(run, _dealt(group, batch, pool.count), repeatable)
                )
            except torch.OutOfMemoryError as error:
                if batch == 1:
                    raise VfiError(
                        f"The device {self.estimator.device} is out of memory at "
                        f"{size[1]}x{size[0]}. Lower --scale, or use --device cpu."
                    ) from error
                self._largest_batch = batch // 2
        return made

    def _prepare(self, group: Requests, batch: int, pool: CpuThreadPool, always: bool) -> None:
        """Do what is still undone of the work that these pairs' times share."""
        contexts = dict.fromkeys(context for context, _ in group)
        pairs = dict.fromkeys(pair for x in contexts for pair in (x.pair, *x.beside))
        unmatched = [pair for pair in pairs if not pair.matched]
        ends = dict.fromkeys(frame for pair in unmatched for frame in (pair.first, pair.second))
        unseen = [frame for frame in ends if frame.features is None]
        if self.estimator.device.type != "cpu":
            together = batch + 1  # the frames of as many pairs in a row
        else:
            together = batch if self.estimator.fast else 1  # a larger picture gains nothing by it
        pool.map(self.estimator.encode, _dealt(unseen, together, pool.count), always)
        if self.estimator.spec.matches:
            pool.map(self.estimator.match, _dealt(unmatched, batch, pool.count), always)
            if any(context.beside for context in contexts):  # so these frames come in order
                for pair in pairs:
                    pair.first.features = None
            unrefined = [context for context in contexts if not context.refined]
            pool.map(self.estimator.refine, unrefined, always)

    def _batch(self, size: Size) -> int:
        if self._asked_batch is not None:
            return self._largest_batch
        if self.estimator.device.type != "cpu":
            best = self._fitting(size) // 2
        else:
            best = max(CPU_BATCH_PIXELS // math.prod(size), FAST_BATCH * self.estimator.fast)
        return max(1, min(best, self._largest_batch))

    def _thread_count(self, size: Size) -> int:
        """The usual number if memory holds them, and more while they take little of it."""
        batch, pixels = self._batch(size), math.prod(size)
        held = batch * (self.estimator.working_bytes(size) + pixels * HELD_BYTES_PER_PIXEL)
        light = min(LIGHT_THREADS_BYTES, self.estimator.memory_bytes) // (
            held + pixels * CPU_RENDER_BYTES_PER_PIXEL
        )
        usual = min(USUAL_THREADS, self._fitting(size) // batch)
        return max(1, min(self._cores, MAX_THREADS, max(usual, light)))

    def _fitting(self, size: Size) -> int:
        """How many frames' working memory there is room for."""
        needed = self.estimator.working_bytes(size) + math.prod(size) * RENDER_BYTES_PER_PIXEL
        return self.estimator.memory_bytes // needed


def _dealt[Item](items: Sequence[Item], most: int, threads: int) -> list[Sequence[Item]]:
    """Batches of at most `most`, and smaller if that gives every thread one."""
    size = max(1, min(most, math.ceil(len(items) / threads)))
    return [items[start : start + size] for start in range(0, len(items), size)]
