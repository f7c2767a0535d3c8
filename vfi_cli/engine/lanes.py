"""Several frames at once on the CPU. That keeps cores busier than sharing out each operation."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

MAX_LANES = 4  # each has a frame's working memory
Item = TypeVar("Item")
Result = TypeVar("Result")


class Lanes:
    """Threads that divide torch's cores between them. Other devices have a single lane."""

    def __init__(self, device: torch.device) -> None:
        self.cores = torch.get_num_threads()
        self.count = min(self.cores, MAX_LANES) if device.type == "cpu" else 1
        self._pool = ThreadPoolExecutor(self.count, "vfi-lane", self._take_share)

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], always: bool = False
    ) -> list[Result]:
        """A lone item gets all the cores, unless `always`: rounding depends on how many it has."""
        work = torch.inference_mode()(work)
        if self.count == 1 or (len(items) <= 1 and not always):
            return [work(item) for item in items]
        results = list(self._pool.map(work, items))
        # New threads inherit the last value set anywhere, which was a lane's share.
        torch.set_num_threads(torch.get_num_threads())
        return results

    def _take_share(self) -> None:
        torch.get_num_threads()  # a thread's first call would overwrite its setting
        torch.set_num_threads(self.cores // self.count)
