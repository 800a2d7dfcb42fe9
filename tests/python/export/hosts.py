"""Runs exports from their files alone, as docs/export.md says to. Nothing here imports Quorem."""

import ctypes
import functools
import json
import operator
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import ml_dtypes  # noqa: F401  # It teaches NumPy the name bfloat16.
import numpy as np

OK, UNSUPPORTED_CPU, BAD_SIZE, BAD_POINTER, NO_MEMORY, BAD_INDEX = range(6)
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
#: Fills memory that nothing should read before it is written, or write at all.
POISON = 0xA5
TABLE_BYTES = 1 << 20


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


class Port(NamedTuple):
    name: str
    kind: str
    dtype: str
    shape: tuple
    nbytes: int

    def view(self, memory):
        """A quantised tensor stays as bytes."""
        is_packed = self.dtype.startswith("Q")
        return memory if is_packed else memory.view(self.dtype).reshape(self.shape)


class Host:
    def __call__(self, *arrays, status=OK, **sizes):
        """Returns the outputs. Arrays for updated tensors get their new values."""
        ports = self.ports(**sizes)
        given = [port for port in ports if port.kind != "output"]
        contents = []
        for port, array in zip(given, arrays, strict=True):
            contents.append(np.frombuffer(array.tobytes(), np.uint8).copy())
            assert port.view(contents[-1]).dtype == array.dtype
            assert port.nbytes == array.nbytes
        contents += [np.full(port.nbytes, POISON, np.uint8) for port in ports[len(given) :]]
        assert self.execute(contents, sizes) == status
        results = [port.view(memory) for port, memory in zip(ports, contents, strict=True)]
        for port, array, result in zip(given, arrays, results, strict=False):
            if port.kind == "updated":
                array[...] = result.reshape(array.shape)
            assert array.tobytes() == result.tobytes(), f"{port.name} was written over"
        return results[len(given) :]


class CHost(Host):
    def __init__(self, path, *flags, compiler="cc"):
        library = path.with_name(f"{path.stem}-{compiler}{''.join(flags)}.so")
        run(compiler, *WARNINGS, *flags, "-shared", "-fPIC", "-Wl,-z,defs", path, "-o", library)
        self.header = path.with_suffix(".h").read_text()
        name = re.search(r"^int (\w+)_run\(", self.header, re.MULTILINE)[1]
        loaded = ctypes.CDLL(library)
        self._run, self._bytes = loaded[f"{name}_run"], loaded[f"{name}_workspace_bytes"]
        self._bytes.restype = ctypes.c_size_t

    def ports(self, **sizes):
        pattern = (
            r"^//   (\w+) +(input|updated|output) +(\w+) (\(.*\))(?: in (.*) bytes)?(, whose)?"
        )
        ports = []
        for name, kind, dtype, text, packed, donated in re.findall(pattern, self.header, re.M):
            shape = eval(text, dict(sizes))
            nbytes = eval(packed, dict(sizes)) if packed else np.empty(shape, dtype).nbytes
            ports.append(Port(name, "donated" if donated else kind, dtype, shape, nbytes))
        return ports

    def workspace_bytes(self, *sizes):
        return self._bytes(*map(ctypes.c_int64, sizes))

    def call(self, sizes, addresses, workspace=None, nbytes=0):
        pointers = map(ctypes.c_void_p, [*addresses, workspace])
        return self._run(*map(ctypes.c_int64, sizes), *pointers, ctypes.c_size_t(nbytes))

    def execute(self, contents, sizes):
        values = [sizes[name] for name in re.findall(r"^//   (\w+) +size ", self.header, re.M)]
        nbytes = self.workspace_bytes(*values)
        workspace = np.full(nbytes + 256, POISON, np.uint8)
        start = (1 - workspace.ctypes.data) % 64  # The alignment that leaves the least room.
        guarded = [np.append(memory, np.full(64, POISON, np.uint8)) for memory in contents]
        addresses = [memory.ctypes.data for memory in guarded]
        status = self.call(values, addresses, workspace.ctypes.data + start, nbytes)
        for memory, result in zip(contents, guarded, strict=True):
            memory[...] = result[:-64]
            assert np.all(result[-64:] == POISON)
        assert np.all(workspace[start + nbytes :] == POISON)
        return status


@functools.cache
def _vulkan():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("vulkan_host.c"), f"{folder}/host.so"
        run("cc", "-shared", "-fPIC", source, "-lvulkan", "-o", library)
        loaded = ctypes.CDLL(library)
    loaded.host_open.restype = ctypes.POINTER(ctypes.c_uint8)
    return loaded


def evaluate(expression, sizes):
    if not isinstance(expression, list):
        return sizes[expression] if isinstance(expression, str) else expression
    name, left, right = expression
    apply = {"+": operator.add, "*": operator.mul, "//": operator.floordiv, "min": min, "max": max}
    return apply[name](evaluate(left, sizes), evaluate(right, sizes))


class SpirvHost(Host):
    def __init__(self, path):
        self.folder = path.parent
        self.description = json.loads(path.read_text())
        assert self.description["format"] == "quorem-spirv"
        is_straight = all(
            step["kind"] in ("dispatch", "copy") for step in self.description["steps"]
        )
        assert self.description["version"] == (1 if is_straight else 2)
        version = self.description["requires"]["vulkan"]
        for module in self.description["modules"]:
            run("spirv-val", "--target-env", f"vulkan{version}", self.folder / module["file"])

    def ports(self, **sizes):
        return [
            Port(
                buffer["name"],
                buffer["kind"],
                buffer["dtype"],
                tuple(evaluate(size, sizes) for size in buffer["shape"]),
                evaluate(buffer["bytes"], sizes),
            )
            for buffer in self.description["buffers"]
            if "name" in buffer
        ]

    def execute(self, contents, sizes):
        """Buffers and then tables lie in one allocation, at the least alignment that is allowed."""
        buffers = self.description["buffers"]
        lengths = [evaluate(buffer["bytes"], sizes) for buffer in buffers]
        lengths.append(TABLE_BYTES)
        starts = np.cumsum([0, *(-(-length // 32) * 32 for length in lengths)]).tolist()
        total, address = starts[-1] + 32, ctypes.c_uint64()
        features = " ".join(self.description["requires"]["features"]).encode()
        mapped = _vulkan().host_open(features, ctypes.c_uint64(total), ctypes.byref(address))
        assert mapped, "lavapipe did not open"
        try:
            memory = np.ctypeslib.as_array(mapped, (total,))
            memory[...] = POISON
            parts = [memory[at : at + length] for at, length in zip(starts, lengths, strict=False)]
            for part, values in zip(parts, contents, strict=False):
                part[...] = values
            for part, buffer in zip(parts, buffers, strict=False):
                if buffer["kind"] == "constant":
                    file = self.folder / buffer["file"]
                    part[...] = np.fromfile(file, np.uint8, part.size, offset=buffer["offset"])
            for module in self.description["modules"]:
                code = (self.folder / module["file"]).read_bytes()
                assert _vulkan().host_add_module(code, len(code), module["full_subgroups"]) == 0
            self._used = 0
            self._record(self.description["steps"], sizes, parts, starts, address.value)
            assert _vulkan().host_submit() == 0
            for part, values in zip(parts, contents, strict=False):
                values[...] = part
            return self._status(sizes, parts)
        finally:
            _vulkan().host_close()

    def _record(self, steps, sizes, parts, starts, address):
        """Each dispatch has a table of its own. A swap exchanges places in `parts` and `starts`."""

        def encode(words):
            def value(kind, content):
                if kind == "address":
                    return address + (
                        starts[-2] + self._used if content == "table" else starts[content]
                    )
                return int(content, 16) if kind == "bits" else evaluate(content, sizes)

            return np.array([value(*item) for word in words for item in word.items()], np.uint64)

        def holds(buffer):
            assert vulkan.host_submit() == 0
            self._used = 0
            return parts[buffer][0] != 0

        vulkan = _vulkan()
        for step in steps:
            if step["barrier"]:
                vulkan.host_barrier()
            if step["kind"] == "dispatch":
                table = encode(step["table"]).view(np.uint8)
                parts[-1][self._used :][: table.size] = table
                pushed = encode(step["push_constants"]).tobytes().ljust(128, b"\0")
                self._used += -(-table.size // 32) * 32
                grid = [evaluate(size, sizes) for size in step["grid"]]
                limits = self.description["requires"]["limits"]["maxComputeWorkGroupCount"]
                assert all(map(operator.le, grid, limits))
                vulkan.host_dispatch(step["module"], pushed, *grid)
            elif step["kind"] == "swap":
                for places in (parts, starts):
                    first, second = step["buffers"]
                    places[first], places[second] = places[second], places[first]
            elif step["kind"] == "for":
                for value in range(evaluate(step["count"], sizes))[:: -1 if step["reverse"] else 1]:
                    inner = sizes | {step["counter"]: value}
                    self._record(step["steps"], inner, parts, starts, address)
            elif step["kind"] == "while":
                while holds(step["condition"]):
                    self._record(step["steps"], sizes, parts, starts, address)
            elif step["kind"] == "if":
                side = step["then" if holds(step["condition"]) else "else"]
                self._record(side, sizes, parts, starts, address)
            elif nbytes := evaluate(step["bytes"], sizes):
                vulkan.host_copy(starts[step["from"]], starts[step["to"]], nbytes)

    def _status(self, sizes, parts):
        for check in self.description["checks"]:
            furthest = int(parts[check["buffer"]][:8].view(np.uint64)[0]) // 2
            if evaluate(check["indices"], sizes) and furthest >= evaluate(check["size"], sizes):
                return BAD_INDEX
        return OK
