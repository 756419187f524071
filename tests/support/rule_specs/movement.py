"""Rules on moving elements within a tile. Their tests also run with every whole axis streamed."""

import math

import numpy as np

import portkit as pk
from support.rules import bf16, padded, rule, whole


@pk.kernel("m d, m:i32 -> m d, m d, m 3, m 5:bool")
def tiles_have_parts(x, at, swapped, changed, picked, signs):
    m, d = x.shape
    for r in pk.grid(m):
        t = pk.cumsum(x[r, :], axis=1)
        low, high = t[:, : d // 2], t[:, d // 2 :]
        swapped[r, :] = pk.concatenate((high - low, low), axis=1)
        picked[r, :] = pk.stack((t[:, 3], t[:, at[0]], pk.take_along_axis(t, at[r][:, None], axis=1)[:, 0]), axis=1)
        signs[r, :] = (t > 0)[:, ::-1][:, 1:15:3]
        t[:, 1::2] = t[:, ::2] * 2
        for n in range(at[1]):
            t[:, n] += 1
        changed[r, :] = t


@rule(tiles_have_parts)
def _(rng):
    x, at = whole(rng, 7, 44), np.array([9, 4, -1, 44, 43, 0, 2**30], np.int32)
    t = x.cumsum(1)
    changed = np.repeat(t[:, ::2], 2, axis=1) * np.tile([1, 2], 22) + (np.arange(44) < 4)
    return {"x": x, "at": at}, {
        "swapped": np.hstack([t[:, 22:] - t[:, :22], t[:, :22]]),
        "changed": changed,
        "picked": np.stack([t[:, 3], t[:, 9], np.diagonal(padded(t, at, 1))], 1),
        "signs": (t > 0)[:, ::-1][:, 1:15:3],
    }


@pk.kernel("m n, m 30 -> m n:f32, m n, m 2 15:f32")
def whole_axes_split_and_merge(x, y, mixed, narrow, odd):
    for r in pk.grid(x.shape[0]):
        t, span = x[r, :], 1
        while span < 64:
            pairs = t.reshape(r, -1, 2, span)
            t = pk.stack((pairs[:, :, 0] + pairs[:, :, 1], pairs[:, :, 0] - pairs[:, :, 1]), axis=2).reshape(r, -1)
            span *= 8
        mixed[r, :] = t
        narrow[r, :] = x[r, :].reshape(r, 4, -1).transpose(0, 2, 1).reshape(x[r, :].shape)
        odd[r, :, :] = pk.cumsum(y[r, :], axis=1).reshape(-1, 3, 5, 2).transpose((0, 3, 1, 2)).reshape(r, 2, 15)


@rule(whole_axes_split_and_merge)
def _(rng):
    x, y = whole(rng, 5, 128, dtype=bf16), whole(rng, 5, 30, dtype=bf16)
    t = x.astype(float)
    for span in (1, 8):
        pairs = t.reshape(5, -1, 2, span)
        t = np.stack([pairs.sum(2), pairs[:, :, 0] - pairs[:, :, 1]], 2).reshape(5, -1)
    return {"x": x, "y": y}, {
        "mixed": t,
        "narrow": x.reshape(5, 4, -1).transpose(0, 2, 1).reshape(5, -1),
        "odd": y.astype(float).cumsum(1).reshape(5, 3, 5, 2).transpose(0, 3, 1, 2).reshape(5, 2, 15),
    }


@pk.kernel("m n, m k:i64 -> m n, m n:i32, m k:i64, m 3, m 3:i64")
def sorts_are_stable(x, long, ordered, order, longs, top, ids):
    for r in pk.grid(x.shape[0]):
        ordered[r, :] = pk.sort(x[r, :], axis=1)
        order[r, :] = pk.argsort(x[r, :], descending=True)
        longs[r, :] = pk.argsort(long[r, :])
        top[r, :], ids[r, :] = pk.topk(x[r, :], 3, axis=1)


def descending(x):
    return np.array(
        [sorted(range(len(row)), key=lambda n, row=row: (row[n] == row[n], -np.nan_to_num(row[n]), n)) for row in x]
    )


@rule(sorts_are_stable)
def _(rng):
    x, long = whole(rng, 3, 21, low=-3, high=4), whole(rng, 3, 6, dtype=np.int64, low=-2, high=2) << 62
    x[0, [2, 5, 7, 11, 12]] = np.nan, -np.inf, -np.nan, np.inf, -0.0
    order = descending(x)
    return {"x": x, "long": long}, {
        "ordered": np.sort(x),
        "order": order,
        "longs": np.argsort(long, kind="stable"),
        "top": np.take_along_axis(x, order[:, :3], 1),
        "ids": order[:, :3],
    }


@pk.inline
def then_affine(first, then):
    return first[0] * then[0], first[1] * then[0] + then[1]


@pk.inline
def last_set(first, then):
    if then == 0:
        return first
    return then


@pk.kernel("m n:i32, m n:i32 -> m n, m n, m, m n, m")
def scans_keep_their_order(a, b, forward, backward, total, filled, product):
    for r in pk.grid(a.shape[0]):
        steps = a[r, :], b[r, :]
        forward[r, :] = pk.scan(then_affine, steps, axis=1)[1]
        backward[r, :] = pk.scan(then_affine, steps, axis=1, reverse=True)[1]
        total[r] = pk.reduce(then_affine, steps, axis=1)[1]
        filled[r, :] = pk.scan(last_set, b[r, :] // 7, axis=1)
        product[r] = pk.prod(a[r, :], axis=1)


def recurrence(a, b):
    out = b.copy()
    for t in range(1, a.shape[1]):
        out[:, t] += out[:, t - 1] * a[:, t]
    return out


@rule(scans_keep_their_order)
def _(rng):
    a, b = whole(rng, 3, 75, dtype=np.int32) | 1, whole(rng, 3, 75, dtype=np.int32, low=-1)
    return {"a": a, "b": b}, {
        "forward": recurrence(a, b),
        "backward": recurrence(a[:, ::-1], b[:, ::-1])[:, ::-1],
        "total": recurrence(a, b)[:, -1],
        "filled": recurrence((b // 7 == 0).astype(np.int32), b // 7),
        "product": a.prod(1, np.int32),
    }


@pk.kernel("m n:i32, m n:i32 -> m n")
def scans_carry_across_reversed_tiles(a, b, out):
    for r in pk.grid(a.shape[0]):
        later = pk.zeros(r, 1, dtype=pk.i32)
        for j in reversed(pk.tiles(a.shape[1])):
            gain, local = pk.scan(then_affine, (a[r, j], b[r, j]), axis=1, reverse=True)
            out[r, j] = state = later * gain + local
            later = pk.sum(pk.where(j.index == j.start, state, 0), axis=1, keepdims=True)


@rule(scans_carry_across_reversed_tiles)
def _(rng):
    a, b = whole(rng, 3, 41, dtype=np.int32) | 1, whole(rng, 3, 41, dtype=np.int32)
    return {"a": a, "b": b}, {"out": recurrence(a[:, ::-1], b[:, ::-1])[:, ::-1]}


@pk.kernel("b m k, b k n, k n -> b m n, m n")
def dots_may_be_batched(x, y, w, out, total):
    for h, i in pk.grid(*x.shape[:2]):
        acc = x[h, i, :] @ w[:, :]
        for k in pk.tiles(x.shape[2]):
            acc = pk.dot(x[h, i, k], y[h, k, :], acc)
        out[h, i, :] = acc - pk.max(acc, axis=2, keepdims=True)
    for i in pk.grid(x.shape[1]):
        total[i, :] = pk.sum(x[:, i, :] @ y[:, :, :], axis=0)


@rule(dots_may_be_batched)
def _(rng):
    x, y, w = (whole(rng, *shape, dtype=np.float16, low=-2, high=3) for shape in ((3, 19, 24), (3, 24, 20), (24, 20)))
    product = x @ (y + w)
    return {"x": x, "y": y, "w": w}, {"out": product - product.max(2, keepdims=True), "total": (x @ y).sum(0)}


@pk.kernel("m n:i32, m -> m n:i32, m n:i32, m:f32, m:f32, m:f32, 1:i32")
def atomics_give_the_old_value(counts, x, before, after, greatest, least, held, total):
    for r in pk.grid(counts.shape[0]):
        pk.atomic_add(after, (r, slice(None)), counts[r, :])
        before[r, :] = pk.atomic_add(after, (r, slice(None)), 2)
        pk.atomic_min(least, r.index % 3, x[r])
        held[r] = pk.atomic_max(greatest, r, x[r])
    for n in pk.grid(pk.each(5)):
        if pk.atomic_max(total, 0, n) < -1:
            before[0, 0] = 99


@rule(atomics_give_the_old_value)
def _(rng):
    counts, x = whole(rng, 9, 37, dtype=np.int32), whole(rng, 9)
    x[4] = np.nan
    before = counts.copy()
    before[0, 0] = 99
    return {"counts": counts, "x": x.astype(np.float32)}, {
        "before": before,
        "after": counts + 2,
        "greatest": x,
        "least": [*x.reshape(3, 3).min(0), *[math.inf] * 6],
        "held": [-math.inf] * 9,
        "total": [4],
    }
