"""The training loop that every model shares: step, log, validate, save."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from vfi_cli._system import tune_malloc
from vfi_cli.errors import VfiError
from vfi_cli.training.checkpoint import CHECKPOINT_NAME, History, load_checkpoint, save_checkpoint
from vfi_cli.training.data.batch import Batch
from vfi_cli.training.data.batches import Batches, fit_batch
from vfi_cli.training.distributed import DistributedContext, distributed_context
from vfi_cli.training.job import Job
from vfi_cli.training.records import Records
from vfi_cli.training.trainer import Trainer, lr_scale
from vfi_cli.training.validation import held_out_set

type Say = Callable[[str], None]


def train(job: Job, device: str | None = None, say: Say = print) -> History:
    """Run a job, or carry it on from the checkpoint in its folder."""
    tune_malloc()
    with distributed_context(device) as context, ExitStack() as stack:
        job = replace(job, recipe=fit_batch(job.recipe, context))
        run = Run(job, context, say if context.is_main else lambda line: None)
        if context.is_main:
            stack.enter_context(_own_folder(job))
        run.resume()
        try:
            if run.progress < 1:
                run.loop()
            run.finish()
        except FloatingPointError:
            kept = f" {job.out} keeps the last good weights." if run.checkpoint.exists() else ""
            raise VfiError(
                f"Training became non-finite after step {run.history.step} and was stopped.{kept} "
                "Try a lower optimiser.rate."
            ) from None
        return run.history


@contextmanager
def _own_folder(job: Job) -> Iterator[None]:
    job.out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(job.out / ".lock").acquire(blocking=False)
    except Timeout:
        raise VfiError(f"Another run is training in {job.out}. Choose another --out.") from None
    with lock:
        # A kill in the middle of a save leaves these.
        for scratch in [*job.out.glob(".vfi-*.pt"), *job.out.glob(".vfi-*.safetensors")]:
            scratch.unlink()
        yield


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event, so that the step can end and be saved."""
    asked = threading.Event()

    def note(number: int, frame: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield asked


class Stopwatch:
    """Wall and processor minutes, carrying on from the minutes of a resumed run."""

    def __init__(self, history: History) -> None:
        self._wall_origin = time.monotonic() / 60 - history.minutes
        self._cpu_origin = time.process_time() / 60 - history.cpu_minutes

    def read(self) -> tuple[float, float]:
        return (
            time.monotonic() / 60 - self._wall_origin,
            time.process_time() / 60 - self._cpu_origin,
        )


class Run:
    """One process's part in a job, from its checkpoint to its end."""

    def __init__(self, job: Job, context: DistributedContext, say: Say) -> None:
        self.job, self.context, self.say = job, context, say
        self.history = History()
        self.checkpoint = job.out / CHECKPOINT_NAME
        self.trainer = Trainer(job.model, job.network(), job.recipe, context)
        self.batches = Batches(
            job.sources, job.recipe, job.seed, context, job.middle_only, job.hold_out, job.tracker()
        )
        self.records = None
        if context.is_main:
            self.records = Records(job, context, held_out_set(self.batches.held_out, job.recipe))
        self._terms: dict[str, list[torch.Tensor]] = defaultdict(list)

    def resume(self) -> None:
        millions = sum(weight.numel() for weight in self.trainer.network.parameters()) / 1e6
        where = f"{self.context.device}" + (
            f", {self.context.world_size} processes" * (self.context.world_size > 1)
        )
        data = " and ".join(self.job.data_summary())
        batch = self.job.recipe.batch
        if self.job.steps != 0:
            self.say(
                f"Training {self.job.model} ({millions:.2f} M parameters; {where}; "
                f"batches of {batch.size} at {batch.crop}x{batch.crop}) on {data}."
            )
        if self.checkpoint.exists():
            key, self.history, state = load_checkpoint(self.checkpoint)
            self.job.check_same_run(key)
            self.trainer.load_state_dict(state)
            self.say(f"Resuming from step {self.history.step}.")
        elif self.job.weights_path.exists():
            path = self.job.weights_path
            raise VfiError(f"{path} exists, and no run there made it. Choose another --out.")
        if self.context.gather([self.history.step]).unique().numel() > 1:
            raise VfiError(f"To resume, every machine needs the checkpoint in {self.job.out}.")
        if self.records:
            self.records.start_log(self.history)

    @property
    def progress(self) -> float:
        return self.job.progress(self.history.step, self.history.minutes)

    def loop(self) -> None:
        history, report = self.history, self.job.recipe.report
        saved_at = validated_at = history.minutes
        with (
            closing(self.batches.starting_at(history.step)) as batches,
            _deferred_signals() as interrupt,
            tqdm(
                initial=history.step, unit="step", disable=None if self.context.is_main else True
            ) as bar,
        ):
            stopwatch = Stopwatch(history)
            while self.progress < 1:
                self._step(next(batches))
                # Every process must see one clock, or they would stop at different steps.
                own = [*stopwatch.read(), interrupt.is_set()]
                history.minutes, history.cpu_minutes, stop = (
                    self.context.gather(own).amax(0).tolist()
                )
                self._show(bar)
                if stop:
                    self._save()
                    self.say(f"Saved step {history.step}. The same command carries on from there.")
                    raise KeyboardInterrupt
                if history.step % report.log_steps == 0:
                    self._log()
                if history.minutes - saved_at >= report.save_minutes:
                    saved_at = history.minutes
                    self._save()
                if history.minutes - validated_at >= report.validate_minutes and self.progress < 1:
                    validated_at = history.minutes
                    self._validate()

    def finish(self) -> None:
        self._validate()
        self._save()
        if self.records:
            done = f"Trained {self.history.step} steps in {self.history.minutes:.1f} minutes."
            self.say(f"{done} {self.records.verdict(self.history)}")

    def _step(self, batch: Batch) -> None:
        share = lr_scale(self.job.recipe.schedule, self.history.step, self.progress)
        for name, term in self.trainer.step(batch, self.history.step, share).items():
            self._terms[name].append(term)
        self.history.step += 1

    def _show(self, bar: tqdm) -> None:
        bar.total = round(self.history.step / min(1, self.progress))
        if self.history.rows and "loss" in self.history.rows[-1]:
            bar.set_postfix(loss=self.history.rows[-1]["loss"], refresh=False)
        bar.update()

    def _log(self) -> None:
        """Record the mean of each term since the last row."""
        self.trainer.wait()
        means = {name: torch.stack(terms).mean().item() for name, terms in self._terms.items()}
        if not math.isfinite(means.get("loss", 0)):
            raise FloatingPointError
        self._terms.clear()
        if self.records and means:
            self.records.log(self.history, means)

    def _validate(self) -> None:
        self._log()
        self.trainer.check_weights()
        if self.records:
            scores = self.records.validate(self.history, self.trainer.averaged)
            with tqdm.external_write_mode():
                self.say(f"Step {self.history.step}, {self.history.minutes:.1f} minutes: {scores}")

    def _save(self) -> None:
        self._log()
        self.trainer.check_weights()
        if self.records:
            state = self.trainer.state_dict()
            save_checkpoint(self.checkpoint, self.job.key(), self.history, state)
            self.records.export(self.history, self.trainer.averaged)
