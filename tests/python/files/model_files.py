"""Model files for the tests: by the formats' own packages, and byte by byte for damaged ones."""

import json
import struct

import gguf
import numpy as np


def write_gguf(path, tensors, describe=lambda writer: None, **options):
    """A tensor is an array, or its bytes and their type."""
    writer = gguf.GGUFWriter(path, "test", **options)
    describe(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_blocks(kind, rows=3):
    """Two blocks a row. Small bytes keep every scale finite."""
    width = 2 * gguf.GGML_QUANT_SIZES[kind][1]
    return np.random.default_rng(int(kind)).integers(0, 64, (rows, width), np.uint8), kind


def string(text):
    return struct.pack("<Q", len(text)) + text


def key(name, kind, value):
    return string(name) + struct.pack("<I", kind) + value


def described(name, sizes, kind=0, offset=0):
    return string(name) + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)


def raw_gguf(keys=(), tensors=(), data=b"", version=3, counts=None):
    header = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(tensors), len(keys))))
    header += b"".join([*keys, *tensors])
    return header + bytes(-len(header) % 32) + data


def raw_safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def placed(start, stop, shape, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


def sample_gguf():
    strings = struct.pack("<IQ", 8, 2) + string(b"a") + string(b"bc")
    keys = [
        key(b"general.alignment", 4, struct.pack("<I", 32)),
        key(b"name", 8, string(b"sample")),
        key(b"nested", 9, struct.pack("<IQ", 9, 2) + strings + struct.pack("<IQ2f", 6, 2, 1, 2)),
    ]
    tensors = [described(b"q", [32, 2], 8), described(b"w", [3, 2], 0, 96)]
    return raw_gguf(keys, tensors, bytes(range(120)))


def sample_safetensors():
    header = {
        "__metadata__": {"format": "pt"},
        "w": placed(0, 24, [2, 3]),
        "flags": placed(24, 26, [2], "BOOL"),
        "small": placed(26, 28, [2], "F8_E4M3"),
    }
    return raw_safetensors(header, bytes(range(24)) + b"\1\0ab")


def sample_index():
    index = {"metadata": {"total_size": 28}, "weight_map": {"w": "a.safetensors", "v": "b/c"}}
    return json.dumps(index).encode()
