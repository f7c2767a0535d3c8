"""Where a model runs, and in what precision. Importing this module does not import torch.

To torch, an AMD GPU under ROCm is a `cuda` device too, and an Intel GPU is `xpu`.
"""

import os
import shutil
import warnings
from typing import TYPE_CHECKING

from vfi_cli.errors import VfiError

if TYPE_CHECKING:
    import torch

GPU_KINDS = ("cuda", "xpu")  # numbered, with streams and memory of their own, unlike Apple's mps
DRIVER_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")
PRECISIONS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "int8": "int8"}


def parse_device(name: "str | torch.device | None") -> tuple[str, int | None]:
    """The kind, which may be "auto", and the GPU's number if one is given."""
    name = str(name or "auto").lower()
    kind, colon, number = name.partition(":")
    if name != "auto" and (
        kind not in ("cpu", "mps", *GPU_KINDS) or (colon and not number.isdecimal())
    ):
        raise VfiError(
            f"There is no device {name!r}. Choose from cpu, cuda, cuda:N, xpu, xpu:N and mps."
        )
    return kind, int(number) if colon and kind in GPU_KINDS else None


def parse_precision(name: str | None) -> str | None:
    """The name of torch's type, or None if it is left to `choose_precision`."""
    name = (name or "auto").lower()
    if name not in ("auto", *PRECISIONS):
        raise VfiError(f"There is no precision {name!r}. Choose from {', '.join(PRECISIONS)}.")
    return PRECISIONS.get(name)


def may_use_cuda(name: str | None) -> bool:
    """Whether an NVIDIA GPU is there and allowed. This needs no torch, which takes seconds."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    allowed = parse_device(name)[0] in ("auto", "cuda") and not hidden
    return allowed and shutil.which("nvidia-smi") is not None


def is_gpu(device: "torch.device") -> bool:
    return device.type in GPU_KINDS


def choose_device(name: "str | torch.device | None" = None) -> "torch.device":
    """The named device, or else CUDA, Intel's XPU, Apple's MPS or the CPU: the first that works."""
    import torch

    kind, number = parse_device(name)
    if kind == "auto":
        found = (device for each in (*GPU_KINDS, "mps") for device in _devices(each))
        return next(filter(_works, found), torch.device("cpu"))
    if kind == "cpu":
        return torch.device(kind)
    devices = _devices(kind)
    if (number or 0) >= len(devices):
        count = f"{len(devices)} {kind.upper()} GPUs"
        raise VfiError(f"The device {name} is not available: torch finds {count}.")
    device = devices[0] if number is None else torch.device(kind, number)
    if not _works(device):
        raise VfiError(f"The device {name} is not available: this torch has no kernels for it.")
    return device


def usable_gpus(name: str | None) -> list[str]:
    """The GPUs that workers may take in turn. Only a name without a number allows several."""
    kind, number = parse_device(name)
    likely = kind == "auto" and any(map(shutil.which, DRIVER_TOOLS))  # or torch is not imported
    if number is not None or not (kind in GPU_KINDS or likely):
        return []
    chosen = choose_device(name)
    return [str(x) for x in _devices(chosen.type) if _works(x)] if is_gpu(chosen) else []


def describe_device(device: "torch.device") -> str:
    """For people: `cpu`, or `cuda:0 (NVIDIA GeForce RTX 4070)`."""
    import torch

    if not is_gpu(device):
        return str(device)
    return f"{device} ({torch.get_device_module(device).get_device_name(device)})"


def unused_gpu_note(name: str | None, chosen: "torch.device") -> str | None:
    """Why the automatic choice passed over an NVIDIA GPU, and how to mend that."""
    import torch

    if chosen.type == "cuda" or not may_use_cuda(name):
        return None
    if _devices("cuda"):
        cause = "this torch has no kernels for it, or its memory is full"
        cure = "Install a build of torch that supports it (for the GTX 10 series, CUDA 12.6)."
    elif torch.version.cuda is None:
        cause = "this torch was built without CUDA"
        cure = "Install a CUDA build of torch, as vfi's README shows."
    else:
        cause = f"torch cannot start CUDA {torch.version.cuda} on it"
        cure = "Update the NVIDIA driver."
    return f"There is an NVIDIA GPU, but {cause}, so the model runs on {chosen}. {cure}"


def choose_precision(
    name: str | None, device: "torch.device", fits_fp16: bool = True, fits_int8: bool = False
) -> "torch.dtype":
    """The named precision, or else fp16 on a GPU, and on a CPU bf16, int8 or fp32, as it can."""
    import torch

    cpu = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    has_int8 = fits_int8 and cpu.get("avx2") and torch.backends.mkldnn.is_available()
    if named := parse_precision(name):
        if named == "int8" and not has_int8:
            raise VfiError("int8 is only for the present pyramid network, on a CPU with AVX2.")
        return getattr(torch, named)
    if is_gpu(device):
        return torch.float16 if fits_fp16 else safer_precision(torch.float16, device)
    return torch.bfloat16 if cpu.get("avx512_bf16") else torch.int8 if has_int8 else torch.float32


def training_precision(name: str, device: "torch.device") -> "torch.dtype":
    """On CUDA, bf16 if the GPU has it: it needs no loss scaling, which a graph cannot hold."""
    import torch

    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return choose_precision("bf16" if name == "auto" and native else name, device)


def safer_precision(dtype: "torch.dtype", device: "torch.device") -> "torch.dtype":
    """After fp16, bf16 on a GPU that has it in hardware. Otherwise, fp32."""
    import torch

    if dtype == torch.float16 and is_gpu(device):
        backend = torch.get_device_module(device)
        with backend.device(device):
            if backend.is_bf16_supported(including_emulation=False):
                return torch.bfloat16
    return torch.float32


def precision_name(dtype: "torch.dtype") -> str:
    return next(name for name, full in PRECISIONS.items() if str(dtype) == f"torch.{full}")


def autocast(device: "torch.device", dtype: "torch.dtype") -> "torch.autocast":
    """Run convolutions in fp16 or bf16. Casts are not cached, which a graph could not replay."""
    import torch

    reduced = dtype.itemsize == 2
    return torch.autocast(device.type, dtype if reduced else None, reduced, cache_enabled=False)


def _devices(kind: str) -> list["torch.device"]:
    """Those of a kind that torch finds, its current one first."""
    import torch

    backend = torch.get_device_module(kind)
    with warnings.catch_warnings(action="ignore"):  # `unused_gpu_note` says it in one line
        if not backend.is_available():
            return []
        if kind not in GPU_KINDS:
            return [torch.device(kind)]
        count, current = backend.device_count(), backend.current_device()
    return [torch.device(kind, (current + step) % count) for step in range(count)]


def _works(device: "torch.device") -> bool:
    """A trial, since torch also lists GPUs that it has no kernels for."""
    import torch
    from torch.nn import functional

    try:
        x = torch.ones(1, 2, 2, 2, device=device)
        x = functional.grid_sample(x, x, "bicubic", "border", align_corners=False)
        functional.interpolate(x, (1, 1), mode="bilinear", antialias=True).cpu()
    except RuntimeError:
        return False
    return True
