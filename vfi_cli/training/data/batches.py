"""The stream of batches. Each depends on the seed, the process and its step, and nothing else."""

import math
import random
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING

import torch

from vfi_cli.engine.device import autocast, is_gpu, training_precision
from vfi_cli.models.base import Network
from vfi_cli.models.ops import resize
from vfi_cli.training.data.bank import Bank
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.crops import Pick, cut_triplets
from vfi_cli.training.data.footage import Videos
from vfi_cli.training.data.sources import Sources
from vfi_cli.training.data.stills import StoredTriplet, read_vimeo_triplet
from vfi_cli.training.data.synthetic import Scenes
from vfi_cli.training.data.tracking import tracked
from vfi_cli.training.distributed import DistributedContext
from vfi_cli.training.recipe import Recipe
from vfi_cli.weights import load_weights

if TYPE_CHECKING:
    from vfi_cli.training.data.excerpts import Excerpt

READ_AHEAD = 8  # steps whose files are read meanwhile, on as many threads
CPU_BATCH_PIXELS = 4 * 160 * 160  # for each process: a short run gains more from many small steps
GPU_BYTES_PER_PIXEL = 8000  # twice the peak of pyramid's default recipe
LEAST_CROPS = 4  # for each process: from there on, the crops shrink instead


def fit_batch(recipe: Recipe, context: DistributedContext) -> Recipe:
    """With no more pixels in a batch than suit the smallest of the devices."""
    device, pixels = context.device, CPU_BATCH_PIXELS
    if is_gpu(device):
        pixels = torch.get_device_module(device).mem_get_info(device)[1] // GPU_BYTES_PER_PIXEL
    pixels = int(context.gather([pixels]).min()) * context.world_size
    size, crop = recipe.batch.size, recipe.batch.crop
    size = min(size, max(pixels // crop**2, LEAST_CROPS * context.world_size))
    return recipe.fitted(size, min(crop, math.isqrt(pixels // size) // 16 * 16))


class Batches:
    """Each has generated scenes first, then footage under generated objects, then plain footage."""

    def __init__(
        self,
        sources: Sources,
        recipe: Recipe,
        seed: int,
        context: DistributedContext,
        middle_only: bool,
        hold_out: bool = False,
        tracker: Network | None = None,
    ) -> None:
        self._recipe, self._device, self._middle_only = recipe, context.device, middle_only
        self._seed = f"{seed} {context.rank}"
        self._size = context.local_batch_size(recipe.batch.size)
        self._scenes = Scenes(sources.stills, recipe.scenes, context.device)
        self._share = recipe.footage.share if sources.videos or sources.triplets else 0
        self._triplets = sources.triplets
        self._videos, self._video_frames = None, 0
        if sources.videos and self._share:
            self._videos = Videos(
                sources.videos, recipe.footage, self._seed, self._device, hold_out
            )
            self._video_frames = self._videos.frame_count
        self._teacher, self._tracker = None, tracker and tracker.to(context.device)
        self._tracker_dtype = training_precision(recipe.optimiser.precision, context.device)
        if recipe.footage.teacher and self._share:
            self._teacher = load_weights("pyramid", None).network.to(context.device)

    @property
    def held_out(self) -> list["Excerpt"]:
        return self._videos.held_out if self._videos else []

    def starting_at(self, first_step: int) -> Generator[Batch, None, None]:
        if self._videos:
            self._videos.runs_at(first_step)  # decoding is not part of a run's minutes
        return self._stream(first_step)

    def _stream(self, first_step: int) -> Generator[Batch, None, None]:
        with ThreadPoolExecutor(READ_AHEAD) as readers:
            ahead: deque[tuple[int, list[Future[StoredTriplet]]]] = deque()
            for step in count(first_step):
                files = self._vimeo_files(step)
                ahead.append((step, [readers.submit(read_vimeo_triplet, each) for each in files]))
                if len(ahead) == READ_AHEAD:
                    due, reads = ahead.popleft()
                    yield self._batch(due, [read.result() for read in reads])

    def _footage_count(self, step: int) -> int:
        """The recipe's share of the batch, rounded so that it is exact in the long run."""
        before, after = (int(n * self._size * self._share) for n in (step, step + 1))
        return after - before

    def _vimeo_files(self, step: int) -> list:
        """A listed triplet is as likely as any one frame of the videos."""
        rng, total = random.Random(f"{self._seed} {step} files"), len(self._triplets)
        drawn = (
            rng.randrange(total + self._video_frames) for _ in range(self._footage_count(step))
        )
        return [self._triplets[index] for index in drawn if index < total]

    def _batch(self, step: int, stored: list[StoredTriplet]) -> Batch:
        rng, settings = random.Random(f"{self._seed} {step}"), self._recipe.footage
        crop, filmed = self._recipe.batch.crop, self._footage_count(step)
        runs = self._videos.runs_at(step) if self._videos else None
        parts = list(self._cut_stored(stored, rng))
        if runs and filmed > len(stored):
            picks = [
                runs.pick(rng, settings, self._middle_only) for _ in range(filmed - len(stored))
            ]
            parts.append(cut_triplets(runs.frames, picks, crop, rng, settings, self._device))
        dressed, under = sum(rng.random() < settings.dressed_share for _ in range(filmed)), None
        if parts:
            footage = Batch.joined(parts)
            footage = teach(self._teacher, footage) if self._teacher else footage
            under, parts = footage.part(slice(dressed)), [footage.part(slice(dressed, None))]
        if self._size > filmed - dressed:
            seed, frames = rng.getrandbits(63), runs.frames if runs else None
            generated = self._size - filmed
            parts.insert(
                0, self._scenes.batch(generated, crop, seed, self._middle_only, under, frames)
            )
        batch = Batch.joined(parts)
        if not (self._tracker and filmed):
            return batch
        with autocast(self._device, self._tracker_dtype):
            footage = tracked(self._tracker, batch.part(slice(-filmed, None)))
        return Batch.joined([batch.part(slice(-filmed)), footage])

    def _cut_stored(self, stored: Sequence[StoredTriplet], rng: random.Random) -> Iterator[Batch]:
        """A batch of the triplets that have .flo files, and one of those that have none."""
        crop, settings, device = self._recipe.batch.crop, self._recipe.footage, self._device
        for labelled in (True, False):
            if group := [each for each in stored if (each.flows is not None) == labelled]:
                frames = Bank([frame for each in group for frame in each.frames], device)
                vectors = [each.flows for each in group if each.flows is not None]
                flows = Bank(vectors, device) if labelled else None
                picks = [Pick((n, n + 1, n + 2), Fraction(1, 2)) for n in range(0, len(frames), 3)]
                yield cut_triplets(frames, picks, crop, rng, settings, device, flows)


@torch.no_grad()
def teach(teacher: Network, batch: Batch) -> Batch:
    """Fill in the flows that are not known, as `teacher` sees them."""
    seen = resize(teacher(batch.first, batch.second, batch.t).flows, batch.first.shape[-2:])
    flows = torch.where(batch.flows_known > 0, batch.flows, seen)
    return batch._replace(flows=flows, flows_known=torch.ones_like(batch.flows_known))
