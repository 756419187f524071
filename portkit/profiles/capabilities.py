"""What a target's code can do on a chip. The compiler asks these, and never a vendor's or a target's name."""

from dataclasses import dataclass

from portkit.profiles.model import Profile


@dataclass(frozen=True)
class Capabilities:
    # portkit lowers tiles to threads itself. Otherwise the target's own compiler does, as Triton's.
    lowers_to_threads: bool = False
    # A tile's side may be an odd multiple of a power of two, such as 96.
    odd_tiles: bool = False
    # A tile may start just before a misaligned row, so that its loads stay vectors.
    shifted_origins: bool = False
    # A misaligned tile is read an element at a time, with a register and a mask for each.
    scalar_misaligned_loads: bool = False
    # The partial sums of an fp8 matmul are kept for the whole tile at once, which doubles its registers.
    whole_tile_fp8_partials: bool = False
    # Producer and consumer warps, TMA, and matrix instructions that a warp group issues asynchronously.
    warp_specialization: bool = False
    clusters: bool = False
    # One instruction adds a vector of f32 atomically.
    vector_atomics: bool = False
    # Two stages of operands fill shared memory, so operands stay in registers wherever they can.
    scarce_shared_memory: bool = False
    # Where rows of a matmul's result are worked on, each matmul takes this share more registers than the tiles do.
    register_slack: float = 0
    # The same for a grid with no matmul. What a warp shares, such as masks, overflows into its lanes' registers.
    plain_register_slack: float = 0
    # A sum that an inner loop has finished stays whole while its rows are worked on, beside what is made of it.
    keeps_finished_sums: bool = False
    # Each element of an operand that is loaded by itself keeps an address of two registers through the loop.
    hoists_addresses: bool = False
    # A kernel with matrix instructions gets twice the registers that its plan may count on, for their operands.
    large_register_file: bool = False
    # Rows move in whole blocks of 32 bytes or more, so a tile needs long ones.
    aligned_row_transfers: bool = False
    # A block is so cheap to start that many small ones stream memory best.
    cheap_blocks: bool = False
    # A kernel can say how many blocks must fit on a multiprocessor, which caps their registers.
    register_caps: bool = False
    # A load can ask that what it brings be the first to leave the cache.
    eviction_hints: bool = False
    # The assembler merges guarded loads of neighbouring words, and may so read past a tensor's end.
    merges_guarded_loads: bool = False
    # One instruction converts or widens two narrow floats in a word.
    packed_conversions: bool = False
    # `tanh` has a cheaper form for a warp whose arguments are all small.
    small_tanh: bool = False
    # The compiler overlaps the loads of a loop's iterations only if it is told to unroll it.
    needs_unroll_hints: bool = False


_BY_TARGET = {
    "cuda": ("lowers_to_threads", "odd_tiles", "shifted_origins"),
    "hip": ("lowers_to_threads", "odd_tiles", "shifted_origins", "keeps_finished_sums"),
    # Long runs of masked elements in few threads take SYCL's CPU runtime minutes to compile.
    "sycl": ("lowers_to_threads",),
    "triton": ("whole_tile_fp8_partials",),
}
_BY_VENDOR = {"nvidia": ("cheap_blocks",), "huawei": ("aligned_row_transfers",)}
_PTX = ("merges_guarded_loads", "packed_conversions", "needs_unroll_hints")
_BY_BOTH = {
    ("cuda", "nvidia"): (*_PTX, "register_caps", "eviction_hints", "small_tanh"),
    ("sycl", "nvidia"): (*_PTX, "odd_tiles", "shifted_origins"),
    ("sycl", "intel"): ("hoists_addresses", "large_register_file"),
    ("triton", "nvidia"): ("register_caps", "eviction_hints", "scalar_misaligned_loads"),
}


def capabilities_of(target: str, profile: Profile) -> Capabilities:
    names = (*_BY_TARGET[target], *_BY_VENDOR.get(profile.vendor, ()), *_BY_BOTH.get((target, profile.vendor), ()))
    return Capabilities(
        **dict.fromkeys(names, True),
        warp_specialization=target == "cuda" and "tensor_copy" in profile.features,
        clusters=target == "cuda" and "cluster" in profile.features,
        vector_atomics=target == "cuda" and "vector_atomics" in profile.features,
        scarce_shared_memory=target == "hip" and bool(profile.instructions),
        register_slack=0.125 if target == "hip" else 0,
        plain_register_slack=0.5 if target == "hip" or (target, profile.vendor) == ("sycl", "intel") else 0,
    )
