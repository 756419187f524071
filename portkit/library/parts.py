"""Inline functions that several specs share."""

import math

import portkit as pk
from portkit import Tensor
from portkit.language.api import Tile


@pk.inline
def silu(x: Tile) -> Tile:
    return x * pk.sigmoid(x)


@pk.inline
def linear(x: Tensor, weight: Tensor, i: Tile, j: Tile) -> Tile:
    """A tile of `x @ weight.T`."""
    acc = pk.zeros(i, j)
    for k in pk.tiles(x.shape[1]):
        acc = pk.dot(x[i, k], weight[j, k].T, acc)
    return acc


@pk.inline
def start_softmax(rows: Tile, depth: int) -> tuple[Tile, Tile, Tile]:
    """Each row's greatest score, total weight and weighted sum, before any key."""
    return pk.full(rows, value=-math.inf), pk.zeros(rows), pk.zeros(rows, depth)


@pk.inline
def weigh(score: Tile, top: Tile, total: Tile) -> tuple[Tile, Tile, Tile, Tile]:
    """A step of online softmax: the weights, the factor by which earlier ones fade, and the new `top` and `total`."""
    new_top = pk.maximum(top, pk.max(score, axis=1))
    # While every score so far is masked to -inf, subtracting the maximum would give NaN.
    shift = pk.where(new_top == -math.inf, 0.0, new_top)
    weight, fade = pk.exp(score - shift[:, None]), pk.exp(top - shift)
    return weight, fade[:, None], new_top, total * fade + pk.sum(weight, axis=1)


@pk.inline
def attend(score: Tile, values: Tile, top: Tile, total: Tile, acc: Tile) -> tuple[Tile, Tile, Tile]:
    """Takes one more tile of keys into what `start_softmax` began."""
    weight, fade, top, total = weigh(score, top, total)
    return top, total, pk.dot(weight.to(values.dtype), values, acc * fade)


@pk.inline
def average(acc: Tile, total: Tile) -> Tile:
    """A row that has seen no key gives zeros."""
    return acc / pk.where(total == 0, 1.0, total)[:, None]


@pk.inline
def hide_future(score: Tile, i: Tile, j: Tile) -> Tile:
    return pk.where(j.index[None, :] <= i.index[:, None], score, -math.inf)


@pk.inline
def heads_per_group(heads: int, groups: int) -> int:
    """How many query heads share each head of keys and values."""
    pk.require(groups > 0 and heads % groups == 0)
    return heads // groups


@pk.inline
def find_runs(starts: Tensor, count: int) -> Tensor:
    """For each of `count` items, the run that it is in. Run r is from `starts[r]` to before `starts[r + 1]`."""
    run_of: Tensor = pk.scratch(count, pk.i32)
    for item in pk.grid(count):
        run_of[item] = pk.sum(starts[None, 1:] <= item.index[:, None], axis=1)
    return run_of


@pk.inline
def cut_runs(starts: Tensor, count: int, span: int) -> Tensor:
    """Cuts each run of `count` items into pieces of `span`, from its own start. A run may also get one empty piece.

    A row of the result holds a piece's run, its first item and the run's end.
    """
    pk.require(span > 0)
    runs = starts.shape[0] - 1
    pieces: Tensor = pk.scratch((count // span + runs, 3), pk.i32)
    for piece in pk.grid(pieces.shape[0]):
        # Run r has the pieces from `starts[r] // span + r`, which leaves it enough and takes no running sum.
        run = pk.sum(starts[None, 1:] // span + pk.arange(runs) < piece.index[:, None], axis=1)
        start = starts[run]
        pieces[piece, 0], pieces[piece, 2] = run, starts[run + 1]
        pieces[piece, 1] = start + (piece.index - run - start // span) * span
    return pieces
