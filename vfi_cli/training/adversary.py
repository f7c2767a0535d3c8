"""FI-MSAGAN's discriminators: one for the frames of each scale, and one for the sequence."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.training.batch import Batch

ADVERSARIAL_TERMS = ("frame_gan", "sequence_gan")


def discriminator(inputs: int, width: int) -> nn.Sequential:
    """Gives a logit for each patch: above 0, it takes the patch for real."""
    layers = nn.Sequential()
    for before, after in pairwise([inputs, width, 2 * width, 4 * width]):
        convolution = nn.Conv2d(before, after, 3, stride=2, padding=1)
        nn.init.kaiming_normal_(convolution.weight, a=0.2)
        layers.extend([convolution, nn.LeakyReLU(0.2)])
    return layers.append(nn.Conv2d(4 * width, 1, 3, padding=1))


class Discriminators(nn.Module):
    """`frames` are a generator's, coarse to fine, each twice the size of the one before."""

    def __init__(self, width: int, scales: int, sequence: bool) -> None:
        super().__init__()
        self.frames = nn.ModuleList(discriminator(3, width) for _ in range(scales))
        self.sequence = discriminator(9, width) if sequence else None

    def forward(self, frames: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
        """Their own losses, Eq. 5 to 7, which fall as they learn to tell made from real."""
        truths = [
            functional.adaptive_avg_pool2d(batch.middle, (frame.shape[2], frame.shape[3]))
            for frame in frames
        ]
        real = self._surprise(truths, batch, real=True)
        made = self._surprise([frame.detach() for frame in frames], batch, real=False)
        return {f"{name}_discriminator": real[name] + made[name] for name in real}

    def generator_terms(self, frames: Sequence[Tensor], batch: Batch) -> dict[str, Tensor]:
        """The generator's losses, which fall as its frames pass for real."""
        self.requires_grad_(False)
        terms = self._surprise(frames, batch, real=True)
        self.requires_grad_(True)
        return {f"{name}_gan": term for name, term in terms.items()}

    def _surprise(self, frames: Sequence[Tensor], batch: Batch, real: bool) -> dict[str, Tensor]:
        """Minus the log of the probability that each kind gives to the frames being `real`."""
        logits = {}
        if self.frames:
            pairs = zip(self.frames, frames, strict=True)
            logits["frame"] = [judge(2 * frame - 1) for judge, frame in pairs]
        if self.sequence is not None:
            middle = frames[-1]
            steps = [2 * middle - 1, 8 * (middle - batch.first), 8 * (batch.second - middle)]
            logits["sequence"] = [self.sequence(torch.cat(steps, 1))]
        sign = -1 if real else 1
        return {
            name: torch.stack([functional.softplus(sign * x.float()).mean() for x in maps]).sum()
            for name, maps in logits.items()
        }
