"""FI-MSAGAN's discriminators: one for the frames of each scale, and one for the sequence."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.training.data.batch import Batch
from vfi_cli.training.recipe import AdversaryTable

type Terms = dict[str, Tensor]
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

    def __init__(self, settings: AdversaryTable, scales: int, sequence: bool) -> None:
        super().__init__()
        self.frames = nn.ModuleList(discriminator(3, settings.width) for _ in range(scales))
        self.sequence = discriminator(9, settings.width) if sequence else None
        self._detail_gain = settings.detail_gain

    def forward(self, frames: Sequence[Tensor], batch: Batch) -> tuple[Terms, Terms]:
        """Their own losses, Eq. 5 to 7, and the share of pictures that they judge rightly."""
        truths = [
            functional.avg_pool2d(batch.middle, batch.middle.shape[3] // x.shape[3]) for x in frames
        ]
        real, made = self._logits(truths, batch), self._logits([x.detach() for x in frames], batch)
        losses, accuracies = {}, {}
        for kind in real:
            margins = [*real[kind], *(-logits for logits in made[kind])]  # above 0 where right
            losses[f"{kind}_discriminator"] = _cross_entropy(margins)
            verdicts = torch.cat([margin.mean((1, 2, 3)) > 0 for margin in margins])
            accuracies[f"{kind}_accuracy"] = verdicts.float().mean()
        return losses, accuracies

    def generator_terms(self, frames: Sequence[Tensor], batch: Batch) -> Terms:
        """The generator's losses, which fall as its frames pass for real."""
        self.requires_grad_(False)
        logits = self._logits(frames, batch)
        self.requires_grad_(True)
        return {f"{kind}_gan": _cross_entropy(maps) for kind, maps in logits.items()}

    def _logits(self, frames: Sequence[Tensor], batch: Batch) -> dict[str, list[Tensor]]:
        logits = {}
        if self.frames:
            pairs = zip(self.frames, frames, strict=True)
            logits["frame"] = [network(self._shown(frame)).float() for network, frame in pairs]
        if self.sequence is not None:
            middle = frames[-1]
            steps = [self._shown(middle), 8 * (middle - batch.first), 8 * (batch.second - middle)]
            logits["sequence"] = [self.sequence(torch.cat(steps, 1)).float()]
        return logits

    def _shown(self, frame: Tensor) -> Tensor:
        """A made frame differs from a true one in faint detail, which colour would drown."""
        detail = frame - functional.avg_pool2d(functional.pad(frame, (1,) * 4, "replicate"), 3, 1)
        return 2 * frame - 1 + (self._detail_gain * detail).tanh()


def _cross_entropy(margins: Sequence[Tensor]) -> Tensor:
    """The sum of -log sigmoid(margin), each averaged over its patches."""
    return torch.stack([functional.softplus(-margin).mean() for margin in margins]).sum()
