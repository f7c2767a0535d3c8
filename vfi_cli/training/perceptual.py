"""The distance between two pictures' VGG features."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vfi_cli.errors import VfiError
from vfi_cli.training.recipe import VggTable

CONVOLUTIONS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}  # between poolings
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PerceptualLoss(nn.Module):
    """The root mean square difference of one layer's activations."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: VggTable) -> None:
        super().__init__()
        names = _layer_names(settings)
        path = Path(settings.file) if settings.file else _download(settings.backbone)
        try:
            self.features = _stack(names, load_file(path))
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise VfiError(f"Cannot read {settings.backbone} from {path}: {error}.") from None
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(3, 1, 1))
        self.requires_grad_(False)

    def forward(self, frame: Tensor, truth: Tensor) -> Tensor:
        distance = (self._describe(frame) - self._describe(truth)).square().mean((1, 2, 3))
        return (distance + 1e-8).sqrt().mean()

    def _describe(self, frame: Tensor) -> Tensor:
        frame = (frame - self.mean) / self.deviation
        return self.features(frame.contiguous(memory_format=torch.channels_last)).float()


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
