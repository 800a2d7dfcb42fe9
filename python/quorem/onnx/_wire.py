"""Takes the large tensors out of a serialised model, so that protobuf never copies them.

Each is replaced by a reference to external data that has an offset and a length but no location,
which stands for the model's own bytes. Only the framing of protobuf's wire format is read here.
"""

from __future__ import annotations

from quorem._core import FormatError

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
#: For each message of onnx.proto on the way to a tensor, the fields that lead on, by number.
_CHILDREN = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
_RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 9, 13, 14
#: A field of fewer bytes is left as it is.
_LARGE = 8192
#: Protobuf refuses messages that nest deeper.
_DEEPEST = 100


def without_large_tensors(data: memoryview) -> bytes:
    return _rewrite(data, 0, len(data), "model", 0)


def _rewrite(data: memoryview, position: int, end: int, message: str, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise FormatError("its graphs nest too deeply")
    pieces: list[bytes] = []
    copied = position
    while position < end:
        start = position
        tag, position = _read_varint(data, position, end)
        number, kind = tag >> 3, tag & 7
        if kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        elif kind in (_VARINT, _DELIMITED) and number > 0:
            value, position = _read_varint(data, position, end)
            length = value if kind == _DELIMITED else 0
        else:
            raise FormatError(f"it is not an ONNX model: byte {start} starts no field")
        body, position = position, position + length
        if position > end:
            raise FormatError(f"the field at byte {start} is cut short")
        if length < _LARGE:
            continue
        if message == "tensor" and number == _RAW_DATA:
            field = _reference(body, length)
        elif child := _CHILDREN[message].get(number):
            field = _delimited(number, _rewrite(data, body, position, child, depth + 1))
        else:
            continue
        pieces += [bytes(data[copied:start]), field]
        copied = position
    return b"".join([*pieces, bytes(data[copied:end])])


def _reference(offset: int, length: int) -> bytes:
    entries = (
        _delimited(_EXTERNAL_DATA, _delimited(1, key) + _delimited(2, b"%d" % value))
        for key, value in ((b"offset", offset), (b"length", length))
    )
    return b"".join(entries) + _varint(_DATA_LOCATION << 3 | _VARINT) + _varint(1)


def _read_varint(data: memoryview, position: int, end: int) -> tuple[int, int]:
    value = 0
    for k in range(min(10, end - position)):
        byte = data[position + k]
        value |= (byte & 127) << 7 * k
        if byte < 128:
            return value, position + k + 1
    raise FormatError(f"the number at byte {position} is cut short")


def _varint(value: int) -> bytes:
    digits = bytearray()
    while value > 127:
        digits.append(value & 127 | 128)
        value >>= 7
    return bytes([*digits, value])


def _delimited(number: int, body: bytes) -> bytes:
    return _varint(number << 3 | _DELIMITED) + _varint(len(body)) + body
