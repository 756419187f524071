"""Edits of a SPIR-V module. The numbers are from its specification."""

import array
from collections.abc import Collection, Iterator

_HEADER_WORDS = 5
_ENTRY_POINT, _DECORATE, _USER_SEMANTIC = 15, 71, 5635
# Where each instruction that controls a loop has its mask.
_LOOP_MASKS = {246: 3, 5887: 1}
_UNROLL, _DONT_UNROLL, _PARTIAL_COUNT = 0x1, 0x2, 0x100
# Half as many threads on a vector engine have twice the registers each.
_LARGE_REGISTER_FILE = array.array("I", b"num-thread-per-eu 4\0")


def without_unrolling(module: bytes) -> bytes:
    result = array.array("I", module)[:_HEADER_WORDS]
    for opcode, words in _instructions(module):
        if (mask := _LOOP_MASKS.get(opcode)) and words[mask] & (_UNROLL | _PARTIAL_COUNT):
            # The words after the mask are its parameters. All of them are hints.
            words = _instruction(opcode, *words[1:mask], _DONT_UNROLL)
        result += words
    return result.tobytes()


def with_large_register_file(module: bytes, kernels: Collection[str]) -> bytes:
    """What DPC++ makes of `grf_size<256>` when it links a program, and so leaves out of a bare module."""
    result, pending = array.array("I", module)[:_HEADER_WORDS], list[int]()
    for opcode, words in _instructions(module):
        if opcode == _ENTRY_POINT and words[3:].tobytes().partition(b"\0")[0].decode() in kernels:
            pending.append(words[2])
        while opcode == _DECORATE and pending:
            result += _instruction(_DECORATE, pending.pop(), _USER_SEMANTIC, *_LARGE_REGISTER_FILE)
        result += words
    return result.tobytes()


def _instructions(module: bytes) -> Iterator[tuple[int, "array.array[int]"]]:
    words, start = array.array("I", module), _HEADER_WORDS
    while start < len(words):
        length, opcode = divmod(words[start], 1 << 16)
        yield opcode, words[start : (start := start + max(length, 1))]


def _instruction(opcode: int, *operands: int) -> "array.array[int]":
    return array.array("I", [(len(operands) + 1) << 16 | opcode, *operands])
