"""The training loop that every model shares: step, log, validate, save."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from vfi_cli.device import keep_freed_memory
from vfi_cli.errors import VfiError
from vfi_cli.training.batches import Batches
from vfi_cli.training.checkpoint import History, load_checkpoint, save_checkpoint
from vfi_cli.training.job import Job
from vfi_cli.training.records import Records
from vfi_cli.training.team import Team, join_team
from vfi_cli.training.trainer import Trainer, rate_share

Say = Callable[[str], None]


def train(job: Job, device: str | None = None, say: Say = print) -> History:
    """Run a job, or carry it on from the checkpoint in its folder."""
    keep_freed_memory()
    with join_team(device) as team, ExitStack() as stack:
        run = Run(job, team, say if team.leads else lambda line: None)
        if team.leads:
            stack.enter_context(_own_folder(job))
        run.resume()
        run.loop()
        return run.history


@contextmanager
def _own_folder(job: Job) -> Iterator[None]:
    job.out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(job.out / ".lock").acquire(blocking=False)
    except Timeout:
        raise VfiError(f"Another run is training in {job.out}. Choose another --out.") from None
    with lock:
        for scratch in job.out.glob(".vfi-*"):  # left by a kill in the middle of a save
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


class Run:
    def __init__(self, job: Job, team: Team, say: Say) -> None:
        self.job, self.team, self.say = job, team, say
        self.history = History()
        self.checkpoint = job.out / "checkpoint.pt"
        self.trainer = Trainer(job.model, job.network(), job.recipe, team)
        self.batches = Batches(job.sources, job.recipe, job.seed, team, job.middle_only)
        self.records = Records(job, team) if team.leads else None
        self._terms: dict[str, list[torch.Tensor]] = defaultdict(list)

    def resume(self) -> None:
        millions = sum(weight.numel() for weight in self.trainer.network.parameters()) / 1e6
        where = f"{self.team.device}" + (f", {self.team.size} processes" * (self.team.size > 1))
        data = " and ".join(self.job.data_summary())
        self.say(f"Training {self.job.model} ({millions:.2f} M parameters; {where}) on {data}.")
        if self.checkpoint.exists():
            self.history, state = load_checkpoint(self.checkpoint, self.job.key())
            self.trainer.load_state_dict(state)
            self.say(f"Resuming from step {self.history.step}.")
        elif self.job.weights_path.exists():
            path = self.job.weights_path
            raise VfiError(f"{path} exists, and no run there made it. Choose another --out.")
        if self.team.gather([self.history.step]).unique().numel() > 1:
            raise VfiError(f"To resume, every machine needs the checkpoint in {self.job.out}.")
        if self.records:
            self.records.start_log(self.history)

    def loop(self) -> None:
        history, report = self.history, self.job.recipe.report
        saved_at = validated_at = history.minutes
        with closing(self._steps()) as steps:
            for interrupted in steps:
                if interrupted:
                    self._save()
                    self.say(f"Stopped at step {history.step}. The same command carries on.")
                    raise KeyboardInterrupt
                if history.step % report.log_steps == 0:
                    self._log()
                if history.minutes - validated_at >= report.validate_minutes:
                    validated_at = history.minutes
                    self._validate()
                if history.minutes - saved_at >= report.save_minutes:
                    saved_at = history.minutes
                    self._save()
        self._validate()
        self._save()
        self.say(
            f"Trained {history.step} steps in {history.minutes:.1f} minutes. "
            f"Use the result with --weights {self.job.weights_path}"
        )

    def _steps(self) -> Generator[bool, None, None]:
        """Train to the end. After each step but the last, yield whether the user asked to stop."""
        history, job = self.history, self.job
        began, cpu_began = time.monotonic() / 60 - history.minutes, time.process_time() / 60
        cpu_began -= history.cpu_minutes
        progress = job.progress(history.step, history.minutes)
        with (
            closing(self.batches.starting_at(history.step)) as batches,
            _deferred_signals() as asked,
            tqdm(
                total=job.steps,
                initial=history.step,
                unit="step",
                disable=None if self.team.leads else True,
            ) as self._bar,
        ):
            while progress < 1:
                share = rate_share(job.recipe.schedule, history.step, progress)
                for name, term in self.trainer.step(next(batches), history.step, share).items():
                    self._terms[name].append(term)
                # Every process must see one clock, or they would stop at different steps.
                own = [time.monotonic() / 60 - began, asked.is_set()]
                history.minutes, interrupted = self.team.gather(own).amax(0).tolist()
                history.cpu_minutes = time.process_time() / 60 - cpu_began
                history.step += 1
                progress = job.progress(history.step, history.minutes)
                self._bar.total = max(history.step, round(history.step / progress))
                self._bar.update()
                if progress < 1:
                    yield bool(interrupted)

    def _log(self) -> None:
        """Record the mean of each term since the last row, and stop if training has broken down."""
        means = {name: torch.stack(terms).mean().item() for name, terms in self._terms.items()}
        self._terms.clear()
        if not means:
            return
        (means["loss"],) = self.team.gather([means["loss"]]).mean(0).tolist()
        if not math.isfinite(means["loss"]):
            raise self._breakdown()
        self._bar.set_postfix(loss=means["loss"], refresh=False)
        if self.records:
            self.records.log(self.history, means)

    def _check(self) -> None:
        self._log()
        if not self.trainer.is_finite():
            raise self._breakdown()

    def _breakdown(self) -> VfiError:
        kept = (
            f"{self.job.out} keeps the last good ones"
            if self.checkpoint.exists()
            else "none were saved"
        )
        return VfiError(
            f"The loss or the weights became non-finite by step {self.history.step}; {kept}. "
            "Try a lower optimiser.rate."
        )

    def _validate(self) -> None:
        self._check()
        if self.records:
            scores = self.records.validate(self.history, self.trainer.averaged)
            with tqdm.external_write_mode():
                self.say(f"Step {self.history.step}, {self.history.minutes:.1f} minutes: {scores}")

    def _save(self) -> None:
        self._check()
        if self.records:
            state = self.trainer.state_dict()
            save_checkpoint(self.checkpoint, self.job.key(), self.history, state)
            self.records.export(self.history, self.trainer.averaged)
