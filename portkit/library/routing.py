"""Choosing each token's experts, and sorting the choices by expert."""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.activations import log_sum_exp
from portkit.library.inputs import Arguments, normal


@pk.kernel("*tokens experts -> *tokens k:f32, *tokens k:i32")
def moe_route(logits: Tensor, weights: Tensor, ids: Tensor, *, k: pk.Const[int], renormalize: bool = True) -> None:
    """Each token's `k` likeliest experts, and their softmax weights: among those `k` if `renormalize`, else all."""
    for t in pk.grid(logits.shape[0]):
        row = logits[t, :]
        best, ids[t, :] = pk.topk(row, k, axis=1)
        weights[t, :] = pk.exp(best - pk.logsumexp(best if renormalize else row, axis=1, keepdims=True))


@pk.kernel("tokens k:i32 -> tokens*k:i32, experts+1:i32")
def moe_sort(ids: Tensor, order: Tensor, starts: Tensor, *, experts: int) -> None:
    """The places in the flattened `ids`, stably sorted by expert, and where each expert's run of them starts.

    An id that is not an expert's, such as -1, comes after the last run.
    """
    pk.require(experts >= 0)
    for e in pk.grid(pk.each(experts + 1)):
        chosen = ids[:, :].reshape(-1)
        chosen = pk.where((chosen >= 0) & (chosen < experts), chosen, experts)
        starts[e] = start = pk.sum(chosen < e)
        pk.scatter(order, start + pk.cumsum(chosen == e) - 1, pk.arange(order.shape[0]), where=chosen == e)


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
