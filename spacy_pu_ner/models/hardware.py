"""Device selection and numeric precision."""

from typing import Any

import torch
from thinc.api import get_torch_default_device, require_gpu

from ..errors import InputError


def select_gpu(gpu_id: int) -> None:
    """Make Thinc and torch use the GPU with index `gpu_id`."""
    try:
        require_gpu(gpu_id)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"Cannot use GPU {gpu_id}: {error}\nOmit it to use the CPU.") from error


def get_compute_dtype() -> torch.dtype:
    """bfloat16 if the device supports it natively, else float32, since emulation is slower."""
    if get_torch_default_device().type == "cuda":
        is_native: Any = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        # On Arm, only the Arm Compute Library uses the instructions.
        is_native = capabilities.get("avx512_bf16") or (
            capabilities.get("bf16") and torch.backends.mkldnn.is_acl_available()
        )
    return torch.bfloat16 if is_native else torch.float32


def has_int8_kernels() -> bool:
    """Whether the CPU is an x86 on which oneDNN multiplies int8 faster than float32."""
    return bool(torch.cpu.get_capabilities().get("avx2")) and torch.backends.mkldnn.is_available()


def enable_mixed_precision() -> torch.autocast:
    """A context in which float32 weights are multiplied in `get_compute_dtype()`."""
    is_enabled = get_compute_dtype() is torch.bfloat16
    return torch.autocast(get_torch_default_device().type, torch.bfloat16, enabled=is_enabled)
