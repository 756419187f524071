import itertools
import math

import numpy as np

import portkit as pk
from support.rules import padded, rule, whole

TAPS = (1.0, -2.0, 4.0)


@pk.kernel("nnz, nnz:i32, rows+1:i64, n -> rows")
def bounds_may_be_loaded(values, cols, starts, x, y):
    for r in pk.grid(pk.each(y.shape[0])):
        total = 0.0
        for k in pk.tiles(starts[r], starts[r + 1]):
            total += pk.sum(values[k] * x[cols[k]])
        y[r] = total


@rule(bounds_may_be_loaded)
def _(rng):
    starts = np.array([0, 3, 3, 140, 141, 90, 200])
    values, cols, x = whole(rng, 200), whole(rng, 200, dtype=np.int32, low=0), whole(rng, 9)
    y = [values[start:stop] @ x[cols[start:stop]] for start, stop in itertools.pairwise(starts)]
    return {"values": values, "cols": cols, "starts": starts, "x": x}, {"y": y}


@pk.kernel("m n!, 2:i32")
def a_grid_may_have_a_loaded_size(x, live):
    for i, j in pk.grid(live[0], x.shape[1]):
        x[i, j] *= 2
    for r in pk.grid(pk.each(live[1])):
        x[r, 0] = r


@rule(a_grid_may_have_a_loaded_size)
def _(rng):
    x = whole(rng, 150, 3)
    after = x.copy()
    after[:131] *= 2
    after[:7, 0] = range(7)
    return {"x": x, "live": np.array([131, 7], np.int32)}, {"x": after}


@pk.kernel("m n -> m n")
def grids_share_scratch(x, out):
    m, n = x.shape
    columns, total = pk.scratch(n), pk.scratch((1,), pk.i32)
    for i, j in pk.grid(m, n):
        pk.atomic_add(columns, j, pk.sum(x[i, j], axis=0))
    total[0] = pk.sum(columns[:])
    for i, j in pk.grid(m, n):
        out[i, j] = x[i, j] - columns[j] + total[0]


@rule(grids_share_scratch)
def _(rng):
    x = whole(rng, 43, 37)
    return {"x": x}, {"out": x - x.sum(0) + x.sum()}


@pk.kernel("n!, k, () -> ()")
def top_level_code_runs_once(x, w, scale, last):
    first, weight, doubled = x[0], pk.sum(w[:]), 2 * scale[()]
    for i in pk.grid(x.shape[0]):
        x[i] = (x[i] - first) * weight + doubled
    last[()] = first + x[x.shape[0] - 1]


@rule(top_level_code_runs_once)
def _(rng):
    x, w = whole(rng, 3000, low=1), whole(rng, 5, low=1)
    after = (x - x[0]) * w.sum() + 6
    return {"x": x, "w": w, "scale": np.array(3, np.float32)}, {"x": after, "last": x[0] + after[-1]}


@pk.kernel("m n -> m n, m:i64")
def scans_carry_across_tiles(x, running, first):
    for i in pk.grid(x.shape[0]):
        total, best, where = 0, -math.inf, 0
        for j in pk.tiles(x.shape[1]):
            tile = x[i, j]
            running[i, j] = total + pk.cumsum(tile, axis=1)
            total = total + pk.sum(tile, axis=1, keepdims=True)
            top = pk.max(tile, axis=1)
            best, where = pk.maximum(best, top), pk.where(top > best, j.start + pk.argmax(tile, axis=1), where)
        first[i] = where


@rule(scans_carry_across_tiles)
def _(rng):
    x = whole(rng, 11, 301, low=-99, high=99)
    return {"x": x}, {"running": x.cumsum(1), "first": x.argmax(1)}


@pk.kernel("m n -> m n, m")
def a_carry_may_be_read_or_subtracted_from(x, running, negated):
    for i in pk.grid(x.shape[0]):
        total, rest = pk.zeros(i), pk.zeros(i)
        for j in pk.tiles(x.shape[1]):
            running[i, j] = total[:, None] + pk.cumsum(x[i, j], axis=1)
            total += pk.sum(x[i, j], axis=1)
        for j in pk.tiles(x.shape[1]):
            rest -= pk.sum(x[i, j], axis=1)
        negated[i] = rest


@rule(a_carry_may_be_read_or_subtracted_from)
def _(rng):
    x = whole(rng, 8, 4096)
    return {"x": x}, {"running": x.cumsum(1), "negated": -x.sum(1)}


@pk.kernel("n:i64 -> n, n, n")
def ranges_take_any_step(x, down, strided, backward, *, step: int):
    for i in pk.grid(x.shape[0]):
        a, b = 0, 1
        for t in range(9, -1, -2):
            a, b = b, a + b * t + x[i]
        down[i] = a
        digits = 0
        for t in range(1, 8, step):
            digits = digits * 10 + t
        strided[i] = digits
        for t in reversed(range(step)):
            digits = digits * 10 + t
        backward[i] = digits


@rule(ranges_take_any_step)
def _(rng):
    x, a, b = whole(rng, 37, dtype=np.int64), 0, 1
    for t in (9, 7, 5, 3, 1):
        a, b = b, a + b * t + x
    return {"x": x, "step": 3}, {"down": a, "strided": np.full(37, 147), "backward": np.full(37, 147210)}


@pk.inline
def clipped(value, limit, symmetric=True):
    if limit <= 0:
        return value, 0
    return pk.minimum(pk.maximum(value, -limit) if symmetric else value, limit), 1


@pk.kernel("m n, m -> m n, m")
def branches_take_scalars(x, limits, out, tally, *, negate: bool = False):
    for r in pk.grid(pk.each(x.shape[0])):
        row, was_clipped = clipped(x[r], limits[r])
        if negate:
            row = -row
        if r % 3 == 0 and not was_clipped:
            row = 1
        elif 2 < r <= 5 or r == 9:
            row = row * 2
        out[r] = row
        count = 0
        for c in range(x.shape[1]):
            if x[r, c] < 0:
                continue
            count += 2 if x[r, c] > 4 else 1
        tally[r] = count


@rule(branches_take_scalars)
def _(rng):
    x, limits = whole(rng, 10, 23), np.array([0, 2, -1, 3, 0, 1, -2, 5, 0, 4], np.float32)
    out = -np.where(limits[:, None] > 0, np.clip(x, -limits[:, None], limits[:, None]), x)
    out[[0, 6]] = 1
    out[[3, 4, 5, 9]] *= 2
    return {"x": x, "limits": limits, "negate": True}, {"out": out, "tally": (x >= 0).sum(1) + (x > 4).sum(1)}


@pk.kernel("n -> n")
def constants_unroll_loops(x, out, *, taps: pk.Const[int]):
    for i in pk.grid(len(x)):
        total = 0
        for t in range(taps):
            total += TAPS[t] * x[i - t]
        for offset, weight in enumerate(TAPS[1:], 1):
            total -= weight * x[i + offset]
        out[i] = total


@rule(constants_unroll_loops)
def _(rng):
    x = whole(rng, 77)
    at = {offset: padded(x, np.arange(77) + offset) for offset in range(-2, 3)}
    return {"x": x, "taps": 3}, {"out": x - 2 * at[-1] + 4 * at[-2] + 2 * at[1] - 4 * at[2]}


@pk.kernel("n -> n")
def tile_edges_bound_inner_loops(x, out, *, window: int):
    for i in pk.grid(x.shape[0]):
        total = pk.zeros(i)
        for j in pk.tiles(max(i.start - window, 0), i.stop):
            distance = i.index[:, None] - j.index
            total += pk.sum(pk.where((distance >= 0) & (distance <= window), x[j], 0), axis=1)
        out[i] = total


@rule(tile_edges_bound_inner_loops)
def _(rng):
    x = whole(rng, 203)
    return {"x": x, "window": 21}, {"out": np.convolve(x, np.ones(22))[:203]}


@pk.kernel("m:i32, m n -> m:i32, m:i64, m:i32")
def loops_may_end_early(seeds, x, steps, first, taps):
    for r in pk.grid(pk.each(seeds.shape[0])):
        n, count = seeds[r], 0
        while n > 1:
            count += 1
            if count == 20:
                break
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
        steps[r] = count
        found = -1
        for j in pk.tiles(x.shape[1]):
            if pk.any(x[r, j] > 7):
                found = j.start + pk.argmax(x[r, j] > 7)
                break
        first[r] = found
        total = 0
        for tap in (1, 10, 100):
            total += tap
            if tap > seeds[r]:
                break
        taps[r] = total


@rule(loops_may_end_early)
def _(rng):
    x = np.zeros((4, 300), np.float32)
    x[0, [7, 9]], x[2, 299], x[3, 170:] = 8, 8, 8
    arguments = {"seeds": np.array([0, 6, 27, 2], np.int32), "x": x}
    return arguments, {"steps": [0, 8, 20, 1], "first": [7, -1, 299, 170], "taps": [1, 11, 111, 11]}
