import numpy as np

import portkit as pk
from support.rules import padded, rule, whole


@pk.kernel("m n -> m, m, m:i64")
def ragged_edges_do_not_count(x, top, count, first):
    for i in pk.grid(x.shape[0]):
        best, seen = pk.full(i, value=-99), 0
        for j in pk.tiles(x.shape[1]):
            best = pk.maximum(best, pk.max(x[i, j], axis=1))
            seen += pk.sum(pk.full(j, value=1))
        top[i], count[i], first[i] = best, seen, pk.argmax(x[i, :], axis=-1)


@rule(ragged_edges_do_not_count)
def _(rng):
    x = whole(rng, 19, 75, high=0)
    return {"x": x}, {"top": x.max(1), "count": np.full(19, 75), "first": x.argmax(1)}


@pk.kernel("m n, m n! -> m")
def out_of_range_reads_zero_and_drops_stores(x, moved, top, *, shift: int):
    for i in pk.grid(x.shape[0]):
        top[i] = pk.max(x[i, pk.arange(x.shape[1]) + 1], axis=1)
        for j in pk.tiles(x.shape[1]):
            moved[i + 1, j - shift] = x[i - 2, j + shift]


@rule(out_of_range_reads_zero_and_drops_stores)
def _(rng):
    x, moved = whole(rng, 13, 41, high=0), whole(rng, 13, 41)
    after = moved.copy()
    after[1:, :-3] = padded(padded(x, np.arange(13) - 2), np.arange(41) + 3, 1)[:-1, 3:]
    return {"x": x, "moved": moved, "shift": 3}, {"moved": after, "top": np.zeros(13)}


@pk.kernel("v d, n:i32, c:i64 -> n d, n c, n")
def integer_tiles_gather(table, ids, columns, rows, block, picked):
    for i in pk.grid(ids.shape[0]):
        rows[i] = table[ids[i]]
        block[i, :] = table[ids[i], columns[:]]
        picked[i] = pk.gather(table, (ids[i], i.index % 7))


@rule(integer_tiles_gather)
def _(rng):
    table, ids = whole(rng, 11, 20), whole(rng, 45, dtype=np.int32, low=-2, high=13)
    columns = np.array([3, -1, 19, 20, 1 << 40, 3])
    rows = padded(table, ids)
    expected = {"rows": rows, "block": padded(rows, columns, 1), "picked": rows[np.arange(45), np.arange(45) % 7]}
    return {"table": table, "ids": ids, "columns": columns}, expected


@pk.kernel("n:i64, n, n 7! -> 7 7:i32")
def a_scatter_pairs_its_indices(labels, x, marks, confusion):
    for i in pk.grid(labels.shape[0]):
        pk.scatter(marks, (i, labels[i]), x[i], where=x[i] > 0)
        pk.scatter(confusion, (labels[i], i.index % 7), 1, add=True)


@rule(a_scatter_pairs_its_indices)
def _(rng):
    labels, x, marks = rng.integers(7, size=150), whole(rng, 150), whole(rng, 150, 7)
    after, confusion = marks.copy(), np.zeros((7, 7))
    after[np.flatnonzero(x > 0), labels[x > 0]] = x[x > 0]
    np.add.at(confusion, (labels, np.arange(150) % 7), 1)
    return {"labels": labels, "x": x, "marks": marks}, {"marks": after, "confusion": confusion}


@pk.kernel("m n:i32, m n:f32 -> bins:i32, bins:f32, ():f64")
def atomics_start_from_zero(x, weights, counts, sums, total, *, bins: int):
    for i, j in pk.grid(*x.shape):
        pk.atomic_add(counts, x[i, j], 1)
        pk.atomic_add(sums, (x[i, j],), weights[i, j])
        pk.atomic_add(total, (), pk.sum(weights[i, j]))


@rule(atomics_start_from_zero)
def _(rng):
    x, weights = whole(rng, 21, 35, dtype=np.int32, low=-1), whole(rng, 21, 35)
    counts, sums = (np.bincount(x.ravel() + 1, each)[1:7] for each in (None, weights.ravel()))
    return {"x": x, "weights": weights, "bins": 6}, {"counts": counts, "sums": sums, "total": weights.sum()}


@pk.kernel("n, n -> n n, n n, n")
def an_axis_may_repeat(x, y, outer, skew, diagonal):
    n = x.shape[0]
    square = x[:][:, None] * y[None, :]
    outer[...] = square
    skew[:, :] = square - square.T
    diagonal[:] = pk.sum(pk.where(pk.arange(n)[:, None] == pk.arange(n), square, 0), axis=0)


@rule(an_axis_may_repeat)
def _(rng):
    x, y = whole(rng, 2, 21)
    return {"x": x, "y": y}, {"outer": np.outer(x, y), "skew": np.outer(x, y) - np.outer(y, x), "diagonal": x * y}


@pk.kernel("m 2*h -> m h, m h, m h")
def equal_sizes_are_one_axis(x, gated, pairs, flipped):
    half = x.shape[1] // 2
    for i in pk.grid(x.shape[0]):
        gated[i, :] = x[i, :half] * x[i, half:]
        pairs[i, :] = x[i, ::2] - x[i, 2 * pk.arange(half) + 1]
        flipped[i, half - 1 - pk.arange(half)] = x[i, pk.arange(half + 1 - 1)]


@rule(equal_sizes_are_one_axis)
def _(rng):
    x = whole(rng, 7, 38)
    return {"x": x}, {"gated": x[:, :19] * x[:, 19:], "pairs": x[:, ::2] - x[:, 1::2], "flipped": x[:, 18::-1]}


@pk.kernel("a b c -> c b a, b, a 1 c")
def three_axes_at_once(x, reverse, middle, kept):
    for j in pk.grid(x.shape[1]):
        reverse[:, j, :] = x[:, j, :].T
        middle[j] = pk.sum(x[:, j], axis=(0, 2))
    for i in pk.grid(x.shape[0]):
        kept[i] = x[i].min(axis=1, keepdims=True)


@rule(three_axes_at_once)
def _(rng):
    x = whole(rng, 5, 19, 6)
    return {"x": x}, {"reverse": x.T, "middle": x.sum((0, 2)), "kept": x.min(1, keepdims=True)}


@pk.kernel("m n! -> m n")
def a_cell_sees_its_own_stores(x, before):
    n = x.shape[1]
    for i in pk.grid(x.shape[0]):
        old = x[i, :]
        x[i, n - 1 - pk.arange(n)] = old
        x[i, :] += 1
        before[i, :] = old


@rule(a_cell_sees_its_own_stores)
def _(rng):
    x = whole(rng, 9, 150)
    return {"x": x}, {"x": x[:, ::-1] + 1, "before": x.copy()}


@pk.kernel("m n -> m, m, m, m:i64")
def reductions_of_nothing(x, total, top, bottom, first):
    for i in pk.grid(x.shape[0]):
        row = x[i, :]
        total[i], top[i], bottom[i], first[i] = row.sum(1) + 1 / x.shape[1], row.max(1), row.min(1), row.argmax(1)


@rule(reductions_of_nothing)
def _(rng):
    infinite = np.full(5, np.inf)
    return {"x": whole(rng, 5, 0)}, {"total": infinite, "top": -infinite, "bottom": infinite, "first": np.zeros(5)}


@pk.kernel("b w, w, b -> b w")
def names_mean_nothing_to_a_target(x, w, b, int, *, tl: float):
    for thread in pk.grid(x.shape[0]):
        floorf = pk.floor(x[thread, :] * tl)
        this = pk.floor(floorf * tl) + floorf
        int[thread, :] = this * w[:] + this + b[thread][:, None]


@rule(names_mean_nothing_to_a_target)
def _(rng):
    x, w, b = whole(rng, 5, 9), whole(rng, 9), whole(rng, 5)
    return {"x": x, "w": w, "b": b, "tl": 0.5}, {"int": (x // 4 + x // 2) * (w + 1) + b[:, None]}


LEVELS = (-1.0, -0.5, 0.0, 0.25, 2.0)
SQUARES = (np.arange(40) ** 2).reshape(2, 20)


@pk.kernel("m n, m n:i32 -> m n, m n, m n:i32")
def edges_and_tables_have_fill_values(x, codes, pooled, levels, squares):
    for i, j in pk.grid(*x.shape):
        pooled[i, j] = pk.maximum(pk.load(x, (i - 1, j), other=-99), pk.load(x, (i, j + 1), other=x[i, j]))
        levels[i, j] = LEVELS[codes[i, j]] + LEVELS[codes[0, 0]]
        squares[i, j] = SQUARES[1, codes[i, j]]


@rule(edges_and_tables_have_fill_values)
def _(rng):
    x, codes = whole(rng, 5, 19), whole(rng, 5, 19, dtype=np.int32, low=-2, high=22)
    codes[0, :8] = 4, 0, 1, 2, 3, 5, 8, -1
    above, right = np.vstack([np.full((1, 19), -99), x[:-1]]), np.hstack([x[:, 1:], x[:, -1:]])
    return {"x": x, "codes": codes}, {
        "pooled": np.maximum(above, right),
        "levels": padded(np.array(LEVELS), codes) + 2,
        "squares": padded(SQUARES[1], codes),
    }
