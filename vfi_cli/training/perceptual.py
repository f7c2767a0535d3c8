"""The distance between two pictures' VGG features."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from vfi_cli.errors import VfiError
from vfi_cli.training.recipe import VggTable

CONVOLUTIONS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # between poolings
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PerceptualLoss(nn.Module):
    """One layer's root mean square difference, or the difference in every block's directions."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: VggTable) -> None:
        super().__init__()
        self._settings, names = settings, _layer_names(settings)
        path = Path(settings.file) if settings.file else _download(settings.backbone)
        try:
            self.features = _stack(names, load_file(path))
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise VfiError(f"Cannot read {settings.backbone} from {path}: {error}.") from None
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(3, 1, 1))
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, frame: Tensor, truth: Tensor) -> Tensor:
        made, true = map(self._describe, self._looked_at(frame, truth))
        if self._settings.measure == "rms":
            distance = (made[-1].float() - true[-1].float()).square().mean((1, 2, 3))
            return (distance + 1e-8).sqrt().mean()
        distances = [(_unit(a) - _unit(b)).square().sum(1) for a, b in zip(made, true, strict=True)]
        return torch.stack([distance.float().mean() for distance in distances]).mean()

    def _looked_at(self, frame: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        count, side = self._settings.pictures, self._settings.crop
        margin = max(0, frame.shape[-1] - side) // 2 if side else 0
        frame, truth = (functional.pad(image, (-margin,) * 4) for image in (frame, truth))
        if not 0 < count < len(frame):
            return frame, truth
        worst = (frame.detach() - truth).abs().mean((1, 2, 3)).topk(count).indices
        return frame[worst], truth[worst]

    def _describe(self, frame: Tensor) -> list[Tensor]:
        """The activations at the end of each block."""
        x = ((frame - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)
        ends = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                ends.append(x)
            x = layer(x)
        return [*ends, x]


def _unit(features: Tensor) -> Tensor:
    return features * (features.square().sum(1, keepdim=True) + 1e-3).rsqrt()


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
