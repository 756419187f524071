"""Reads what a vendor's compiler recorded in a binary about the memory that registers spill to."""

import re
import struct
from collections.abc import Iterator

_ELF = b"\x7fELF"
_NVIDIA = 190
# In a cubin's `.nv.info` section, a record of this form holds a function's index and the bytes of its stack frame.
_SIZED_RECORD, _FRAME_SIZE = 0x04, 0x11
# In AMD's MessagePack note, the key is followed by an unsigned integer of 7, 8, 16 or 32 bits.
_AMD_PRIVATE = re.compile(rb"\.private_segment_fixed_size([\x00-\x7f]|\xcc.|\xcd.{2}|\xce.{4})", re.DOTALL)


def spilled_bytes(binary: bytes) -> int | None:
    """The most stack that a thread of any kernel needs. None where the binary does not say."""
    sizes = [int.from_bytes(number[1:] or number) for number in _AMD_PRIVATE.findall(binary)]
    for start in re.finditer(_ELF, binary):
        try:
            sizes += _frame_sizes(binary[start.start() :])
        except (struct.error, IndexError):
            continue
    return max(sizes, default=None)


def _frame_sizes(elf: bytes) -> Iterator[int]:
    machine, table, stride, count, names = struct.unpack_from("<18xH20xQ10xHHH", elf)
    if machine != _NVIDIA:
        return
    sections = [struct.unpack_from("<I20xQQ", elf, table + n * stride) for n in range(count)]
    for name, at, size in sections:
        end = at + size if elf.startswith(b".nv.info\0", sections[names][1] + name) else at
        while at < end:
            form, attribute, length = struct.unpack_from("<BBH", elf, at)
            if (form, attribute) == (_SIZED_RECORD, _FRAME_SIZE):
                yield struct.unpack_from("<I", elf, at + 8)[0]
            at += 4 + (length if form == _SIZED_RECORD else 0)
