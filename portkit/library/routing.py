"""Choosing each token's experts, and sorting the choices by expert."""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.language.api import Tile
from portkit.library.activations import log_sum_exp
from portkit.library.inputs import Arguments, normal

_SPAN = 128


@pk.kernel("*tokens experts -> *tokens k:f32, *tokens k:i32")
def moe_route(logits: Tensor, weights: Tensor, ids: Tensor, *, k: pk.Const[int], renormalize: bool = True) -> None:
    """Each token's `k` likeliest experts, and their softmax weights: among those `k` if `renormalize`, else all."""
    for t in pk.grid(logits.shape[0]):
        row = logits[t, :]
        best, ids[t, :] = pk.topk(row, k, axis=1)
        weights[t, :] = pk.exp(best - pk.logsumexp(best if renormalize else row, axis=1, keepdims=True))


@pk.inline
def _experts_at(ids: Tensor, places: Tile, experts: int) -> Tile:
    """In the flattened ids. One that is no expert's becomes `experts`, and past the last comes `experts + 1`."""
    k = ids.shape[1]
    chosen = pk.gather(ids, (places // k, places % k))
    chosen = pk.where((chosen >= 0) & (chosen < experts), chosen, experts)
    return pk.where(places < ids.shape[0] * k, chosen, experts + 1).to(pk.i32)


@pk.kernel("tokens k:i32 -> tokens*k:i32, experts+1:i32")
def moe_sort(ids: Tensor, order: Tensor, starts: Tensor, *, experts: int) -> None:
    """The places in the flattened `ids`, stably sorted by expert, and where each expert's run of them starts.

    An id that is not an expert's, such as -1, comes after the last run.
    """
    pk.require(experts >= 0)
    spans = (order.shape[0] + _SPAN - 1) // _SPAN
    # For each span of the ids, how many are below each expert, and where its first of each expert goes.
    below, firsts = pk.scratch((experts + 2, spans), pk.i32), pk.scratch((experts + 1, spans), pk.i32)
    for span, e in pk.grid(pk.each(spans), experts + 2):
        chosen = _experts_at(ids, span * _SPAN + pk.arange(_SPAN), experts)
        below[e, span] = pk.sum(chosen < e.index[:, None].to(pk.i32), axis=1)

    for run in pk.grid(experts + 1):
        counts = below[run + 1, :] - below[run, :]
        starts[run] = start = pk.sum(below[run, :], axis=1)
        firsts[run, :] = start[:, None] + pk.cumsum(counts, axis=1) - counts

    for span, i in pk.grid(pk.each(spans), _SPAN):
        place, others = span * _SPAN + i.index, span * _SPAN + pk.arange(_SPAN)
        own, chosen = _experts_at(ids, place, experts), _experts_at(ids, others, experts)
        earlier = pk.sum((own[:, None] == chosen) & (place[:, None] > others), axis=1)
        pk.scatter(order, pk.gather(firsts, (own, span)) + earlier, place, where=own <= experts)


def _moe_route(logits: Array, k: int, renormalize: bool) -> tuple[Array, Array]:
    ids = np.argsort(-logits, kind="stable")[:, :k]
    weights = np.take_along_axis(np.exp(logits - log_sum_exp(logits)), ids, axis=1)
    return weights / weights.sum(axis=1, keepdims=True) if renormalize else weights, ids


def _moe_sort(ids: Array, experts: int) -> tuple[Array, Array]:
    chosen = np.where(np.isin(ids, np.arange(experts)), ids, experts).ravel()
    return np.argsort(chosen, kind="stable"), np.searchsorted(np.sort(chosen), np.arange(experts + 1))


def _route_inputs(
    rng: np.random.Generator,
    tokens: int = 37,
    experts: int = 60,
    k: int = 4,
    renormalize: bool = True,
    dtype: str = "f32",
) -> Arguments:
    return {"logits": normal(rng, dtype, tokens, experts), "k": min(k, experts), "renormalize": renormalize}


def _sort_inputs(rng: np.random.Generator, tokens: int = 75, k: int = 4, experts: int = 11) -> Arguments:
    return {"ids": rng.integers(-1, experts + 1, (tokens, k), np.int32), "experts": experts}


moe_route.case(_route_inputs, reference=_moe_route)
moe_sort.case(_sort_inputs, reference=_moe_sort)
