"""The distance between two pictures' VGG features."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.errors import VfiError
from vfi_cli.training.recipe import VggTable

PERCEPTUAL_TERMS = ("vgg", "contextual")
CONTEXTUAL_BLOCK = 3  # its features see about 40 pixels
WORST_SHARE = 0.2  # of the places in a picture: a viewer sees only the worst
MISSING_WEIGHT = 0.35  # of what the frame lacks, against what it should not have
CONVOLUTIONS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # between poolings
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PerceptualLoss(nn.Module):
    """One layer's root mean square difference, or the difference in every block's directions."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: VggTable, contextual: bool = False) -> None:
        super().__init__()
        self._contextual = contextual
        self._settings, names = settings, _layer_names(settings)
        path = Path(settings.file) if settings.file else _download(settings.backbone)
        try:
            self.features = _stack(names, load_file(path))
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise VfiError(f"Cannot read {settings.backbone} from {path}: {error}.") from None
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(3, 1, 1))
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, frames: Sequence[Tensor], truth: Tensor) -> dict[str, Tensor]:
        """The mean over `frames`, which are attempts at the same truth."""
        looked_at = self._looked_at([*frames, truth])
        # Each is (attempts, N, C, h, w), and the truth's broadcast over the attempts.
        made = [
            x.unflatten(0, (len(frames), -1)) for x in self._describe(torch.cat(looked_at[:-1]))
        ]
        true = [x[None] for x in self._describe(looked_at[-1])]
        if self._settings.measure == "rms":
            squares = (made[-1].float() - true[-1].float()).square().mean((2, 3, 4))
            terms = {"vgg": (squares + 1e-8).sqrt().mean()}
        else:
            terms = {"vgg": torch.stack(list(map(_direction_error, made, true))).mean()}
        if self._contextual:
            block = min(CONTEXTUAL_BLOCK, len(made)) - 1
            terms["contextual"] = _strangeness(made[block], true[block])
        return terms

    def _looked_at(self, pictures: list[Tensor]) -> list[Tensor]:
        count, side = self._settings.pictures, self._settings.crop
        margin = max(0, pictures[0].shape[-1] - side) // 2 if side else 0
        pictures = [functional.pad(picture, (-margin,) * 4) for picture in pictures]
        if not 0 < count < len(pictures[0]):
            return pictures
        worst = (pictures[0].detach() - pictures[-1]).abs().mean((1, 2, 3)).topk(count).indices
        return [picture.index_select(0, worst) for picture in pictures]

    def _describe(self, frame: Tensor) -> list[Tensor]:
        """The activations at the end of each block."""
        x = ((frame - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)
        ends = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                ends.append(x)
            x = layer(x)
        return [*ends, x]


def _direction_error(made: Tensor, true: Tensor) -> Tensor:
    """The mean of |a / |a| - b / |b||^2 over places, as in LPIPS but with no learned weights."""
    # In the features' own type, since these are the largest tensors of a step.
    with torch.autocast(made.device.type, enabled=False):
        made, true = (x.movedim(2, -1) for x in (made, true))
        made, true = (x * ((x * x).sum(-1, keepdim=True) + 1e-3).rsqrt() for x in (made, true))
        return (made - true).square().sum(-1).float().mean()


def _strangeness(made: Tensor, true: Tensor) -> Tensor:
    """A contextual loss (Mechrez et al., 2018): how far features are from the nearest of the other
    picture's, wherever that is. Shreds are like nothing in the truth, and a lost or blurred thing
    is like nothing in the made frame. A whole thing a little out of place costs nothing.
    """
    made, true = (x.flatten(3).mT.float() for x in (made, true.expand_as(made)))
    with torch.no_grad():
        squares = (made * made).sum(3)[..., None] + (true * true).sum(3)[:, :, None]
        squares.sub_(made @ true.mT, alpha=2)
    scale, errors = true.norm(dim=3).mean(2, keepdim=True) + 1, []
    for own, other, nearest in ((made, true, squares.argmin(3)), (true, made, squares.argmin(2))):
        difference = own - other.gather(2, nearest[..., None].expand_as(own))
        distance = (difference.square().sum(3) + 1e-3).sqrt() / scale
        errors.append(distance.topk(math.ceil(distance.shape[2] * WORST_SHARE)).values.mean())
    return errors[0].lerp(errors[1], MISSING_WEIGHT)


def _layer_names(settings: VggTable) -> list[str]:
    """The convolutions up to the wanted one: 1_1, 1_2, 2_1 and so on."""
    counts = enumerate(CONVOLUTIONS[settings.backbone], 1)
    names = [f"{block}_{index + 1}" for block, count in counts for index in range(count)]
    if settings.layer not in names:
        raise VfiError(f"The recipe's vgg.layer must be one of {', '.join(names)}.")
    return names[: names.index(settings.layer) + 1]


def _stack(names: list[str], tensors: dict[str, Tensor]) -> nn.Sequential:
    """Layers numbered as in torchvision's and timm's files."""
    layers = nn.Sequential()
    for name in names:
        if name.endswith("_1") and len(layers):
            layers.append(nn.MaxPool2d(2))
        state = {part: tensors[f"features.{len(layers)}.{part}"] for part in ("weight", "bias")}
        outputs, inputs, _, _ = state["weight"].shape
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        convolution.load_state_dict(state)
        layers.extend([convolution, nn.ReLU(inplace=True)])
    return layers


def _download(backbone: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository = f"timm/{backbone}.tv_in1k"
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's and its HTTP library's errors share no base class
        raise VfiError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}). Get its "
            "model.safetensors and name it in the recipe as vgg.file, or set losses.vgg = 0."
        ) from None
