"""The environment variables that each engine's process starts with."""

import os
from pathlib import Path

from bench.engines import OF_MODELS, THROUGH_C, is_ours

# With these, glibc keeps freed memory instead of paying for fresh pages on every call, as Quorem's
# own allocator does. Without them a peer's time for a large result is mostly page faults.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}

_THREADS = {"quorem.1_thread": "1", "quorem.2_threads": "2"}

# tinygrad has no such setting.
_HOLD_TO_AVX2 = {
    "QUOREM_CPU": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # Skips half a minute of trial compilations. A failure would still show, as an error.
    "TORCHINDUCTOR_VEC_ISA_OK": "1",
    # YNNPACK uses AVX-512 whatever the limit. Without it, XLA calls oneDNN or writes its own loops.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
}


def for_engine(engine: str, empty_caches: Path | None, avx2: bool) -> dict[str, str]:
    variables = dict(os.environ)
    if engine == "vulkan.plain":
        variables["QUOREM_VULKAN"] = variables.get("QUOREM_VULKAN", "") + ",plain"
    if engine == THROUGH_C:
        variables["QUOREM_CC"] = variables.get("QUOREM_CC") or "cc"
        empty_caches = empty_caches and empty_caches / engine
    else:
        variables.pop("QUOREM_CC", None)
    if engine in _THREADS:
        variables["QUOREM_THREADS"] = _THREADS[engine]
    # ONNX Runtime and OpenVINO keep freed memory by themselves, and their peak is measured.
    if engine == "quorem.torch" or not (is_ours(engine) or engine in OF_MODELS):
        variables = _KEEP_FREED_MEMORY | {"DEV": "CPU"} | variables
    if empty_caches:
        for name in ("QUOREM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CACHEDB"):
            variables[name] = str(empty_caches / name)
    return variables | (_HOLD_TO_AVX2 if avx2 else {})
