"""What the package says of itself as a namespace of the array API standard."""

import sys
from types import ModuleType

from quorem import _core
from quorem._core import Device, DType

API_VERSION = "2025.12"
_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", API_VERSION)


def namespace(api_version: str | None) -> ModuleType:
    """`Tensor.__array_namespace__`."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(
            f"__array_namespace__: {api_version!r} is not one of {', '.join(_VERSIONS)}"
        )
    return sys.modules["quorem"]


class NamespaceInfo:
    """The standard's inspection functions. The answers are the same for every device."""

    def capabilities(self) -> dict[str, bool | int]:
        """The optional features. An op whose shape depends on data raises under `jit`."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """Where new tensors live."""
        return Device()

    def devices(self) -> tuple[Device, ...]:
        """The CPU, and then the Vulkan devices."""
        return tuple(_core.devices())

    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, DType]:
        """The dtypes of Python's numbers, and of positions."""
        Device(device)
        return {
            "real floating": DType.float32,
            "complex floating": DType.complex64,
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(
        self, *, device: Device | str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes by name, which leaves out float16 and bfloat16."""
        Device(device)
        return {
            dtype.name: dtype
            for dtype in DType
            if dtype not in (DType.float16, DType.bfloat16)
            and (kind is None or _core.isdtype(dtype, kind))
        }
