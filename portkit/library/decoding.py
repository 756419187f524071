"""The steps of generating a token: rotary embedding, attention over a paged cache, and sampling."""

import math

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import OPERATIONS, Array
from portkit.library.attentions import dense_attention
from portkit.library.inputs import Arguments, normal
from portkit.library.parts import attend, average, heads_per_group, start_softmax, weigh


@pk.kernel("*tokens h 2*half, *tokens:i64, places half:f32, places half:f32 -> *tokens h 2*half")
def rope(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, out: Tensor) -> None:
    """Turns elements c and `c + half` of each head by the angle in row `positions[token]` of the tables."""
    tokens, heads, half = x.shape[0], x.shape[1], cos.shape[1]
    for t, h, c in pk.grid(tokens, heads, half):
        along, across = cos[positions[t], None, c], sin[positions[t], None, c]
        first, second = x[t, h, c], x[t, h, c + half]
        out[t, h, c] = first * along - second * across
        out[t, h, c + half] = second * along + first * across


@pk.kernel("b h d, pages page g d, pages page g d, b slots:i32, b:i32 -> b h d", differentiable=False)
def paged_decode(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    table: Tensor,
    lengths: Tensor,
    out: Tensor,
    *,
    scale: float,
    span: pk.Const[int] = 512,
) -> None:
    """One query a sequence, over its `lengths[b]` keys. Key j is at `k[table[b, j // page], j % page]`.

    Each `span` keys are attended to apart, so that a few long sequences still fill the chip, and then merged.
    """
    pk.require(span > 0)
    batch, heads, depth = q.shape
    page, groups = k.shape[1], k.shape[2]
    share, capacity = heads_per_group(heads, groups), table.shape[1] * page
    splits = (capacity + span - 1) // span
    partial = pk.scratch((batch, heads, splits, depth), q.dtype.compute)
    log_totals = pk.scratch((batch, heads, splits), q.dtype.compute)

    for b, split, g in pk.grid(pk.each(batch), pk.each(splits), pk.each(groups)):
        group = g * share + pk.arange(share)
        query = q[b, group, :]
        top, total, acc = start_softmax(share, depth)
        for j in pk.tiles(split * span, min((split + 1) * span, lengths[b], capacity)):
            place = (table[b, j.index // page][:, None], j.index[:, None] % page, g, pk.arange(depth))
            score = pk.dot(query, pk.gather(k, place).T) * scale
            top, total, acc = attend(score, pk.gather(v, place), top, total, acc)
        partial[b, group, split, :] = average(acc, total)
        log_totals[b, group, split] = top + pk.log(total)

    for b, h in pk.grid(pk.each(batch), heads):
        top, total, acc = start_softmax(h, depth)
        for part in pk.tiles(splits):
            weight, fade, top, total = weigh(log_totals[b, h, part], top, total)
            acc = acc * fade + pk.sum(weight[:, :, None] * partial[b, h, part, :], axis=1)
        out[b, h, :] = average(acc, total)


@pk.kernel("b h c, b h r, pages page c, pages page r, b slots:i32, b:i32 -> b h c", differentiable=False)
def mla_decode(
    q: Tensor,
    q_rope: Tensor,
    latent: Tensor,
    k_rope: Tensor,
    table: Tensor,
    lengths: Tensor,
    out: Tensor,
    *,
    scale: float,
) -> None:
    """Multi-head latent attention, over a cache like `paged_decode`'s that all heads share.

    A score is `(q @ latent + q_rope @ k_rope) * scale`, and the values are the latents.
    """
    batch, heads, depth = q.shape
    page = latent.shape[1]
    for b, h in pk.grid(pk.each(batch), heads):
        query, turned = q[b, h, :], q_rope[b, h, :]
        top, total, acc = start_softmax(h, depth)
        for j in pk.tiles(min(lengths[b], table.shape[1] * page)):
            place = table[b, j.index // page][:, None], j.index[:, None] % page
            values = pk.gather(latent, (*place, pk.arange(depth)))
            score = pk.dot(turned, pk.gather(k_rope, (*place, pk.arange(k_rope.shape[2]))).T)
            top, total, acc = attend(pk.dot(query, values.T, score) * scale, values, top, total, acc)
        out[b, h, :] = average(acc, total)


@pk.kernel("b d, vocab d -> b:i64")
def gumbel_sample(
    hidden: Tensor, weight: Tensor, out: Tensor, *, seed: int, temperature: float = 1.0, span: pk.Const[int] = 512
) -> None:
    """Draws a token for each row from `softmax(hidden @ weight.T / temperature)`, and never stores the logits.

    The token is the argmax of the logits plus Gumbel noise, so a temperature of 0 is greedy. Each `span` tokens of the
    vocabulary are searched apart, which changes nothing in the result.
    """
    batch, vocab = hidden.shape[0], weight.shape[0]
    pk.require(temperature >= 0 and span > 0 and vocab > 0)
    splits = (vocab + span - 1) // span
    scores, tokens = pk.scratch((batch, splits), hidden.dtype.compute), pk.scratch((batch, splits), pk.i64)

    for split, i in pk.grid(pk.each(splits), batch):
        best, token = pk.full(i, value=-math.inf), pk.full(i, value=split * span, dtype=pk.i64)
        for j in pk.tiles(split * span, min((split + 1) * span, vocab)):
            logits = pk.zeros(i, j)
            for k in pk.tiles(hidden.shape[1]):
                logits = pk.dot(hidden[i, k], weight[j, k].T, logits)
            noise = -pk.log(-pk.log(pk.uniform(seed, i.index[:, None] * vocab + j.index)))
            score = logits + temperature * noise
            top = pk.max(score, axis=1)
            token = pk.where(top > best, j.start + pk.argmax(score, axis=1), token)
            best = pk.maximum(best, top)
        scores[i, split], tokens[i, split] = best, token

    for row in pk.grid(batch):
        out[row] = pk.gather(tokens, (row.index, pk.argmax(scores[row, :], axis=1)))


@pk.kernel("*rows vocab -> *rows:i64")
def top_k_top_p_sample(
    logits: Tensor, out: Tensor, *, seed: int, k: int, p: float = 1.0, temperature: float = 1.0
) -> None:
    """Draws a token for each row from `softmax(logits / temperature)`, with the noise of `gumbel_sample`.

    Only the `k` likeliest take part, and of those, the fewest that have a share `p` of their weight.
    """
    rows, vocab = logits.shape
    pk.require(k > 0 and vocab > 0 and 0 <= p <= 1 and temperature >= 0)
    for r in pk.grid(rows):
        best, tokens = pk.topk(logits[r, :], min(k, vocab), axis=1)
        weight = pk.exp((best - best[:, 0, None]) / temperature)
        is_kept = pk.cumsum(weight, axis=1) - weight < p * pk.sum(weight, axis=1, keepdims=True)
        noise = -pk.log(-pk.log(pk.uniform(seed, r.index[:, None] * vocab + tokens)))
        # Where none is kept, as at a temperature of 0, the first wins.
        score = pk.where(is_kept, best + temperature * noise, -math.inf)
        out[r] = pk.take_along_axis(tokens, pk.argmax(score, axis=1, keepdims=True), axis=1)[:, 0]


def _rope(x: Array, positions: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(x, 2, axis=2)
    turned = (first + 1j * second) * (cos + 1j * sin)[positions, None]
    return np.concatenate([turned.real, turned.imag], axis=2)


def _paged_decode(q: Array, k: Array, v: Array, table: Array, lengths: Array, scale: float) -> Array:
    out = np.zeros_like(q)
    for b, length in enumerate(lengths):
        if length:
            keys, values = (np.concatenate(x[table[b]])[:length].swapaxes(0, 1) for x in (k, v))
            out[b] = dense_attention(q[b, :, None], keys, values, scale)[:, 0]
    return out


def _mla_decode(
    q: Array, q_rope: Array, latent: Array, k_rope: Array, table: Array, lengths: Array, scale: float
) -> Array:
    cache = np.concatenate([latent, k_rope], axis=2)[:, :, None]
    return _paged_decode(np.concatenate([q, q_rope], axis=2), cache, cache, table, lengths, scale)[:, :, : q.shape[2]]


def _gumbel_sample(hidden: Array, weight: Array, seed: int, temperature: float) -> Array:
    return _draw(hidden @ weight.T, seed, temperature)


def _top_k_top_p_sample(logits: Array, seed: int, k: int, p: float, temperature: float) -> Array:
    kept = np.full(logits.shape, -math.inf)
    for row, tokens in enumerate(np.argsort(-logits, kind="stable")[:, :k]):
        totals = np.cumsum(np.exp((logits[row, tokens] - logits[row].max()) / temperature))
        nucleus = tokens[: np.searchsorted(totals, p * totals[-1]) + 1]
        kept[row, nucleus] = logits[row, nucleus]
    return _draw(kept, seed, temperature)


def _draw(logits: Array, seed: int, temperature: float) -> Array:
    uniform = OPERATIONS["uniform"].meaning(np.array(seed), np.arange(logits.size).reshape(logits.shape))
    return np.asarray(np.argmax(logits - temperature * np.log(-np.log(uniform)), axis=1))


def _rope_inputs(
    rng: np.random.Generator, tokens: int = 37, h: int = 5, half: int = 20, places: int = 50, dtype: str = "f32"
) -> Arguments:
    angles = np.outer(np.arange(places), np.geomspace(1, 1e-4, half)).astype(np.float32)
    x, positions = normal(rng, dtype, tokens, h, 2 * half), rng.integers(places, size=tokens)
    return {"x": x, "positions": positions, "cos": np.cos(angles), "sin": np.sin(angles)}


def _lengths(rng: np.random.Generator, sequences: int, capacity: int) -> Array:
    lengths = rng.integers(capacity + 1, size=sequences, dtype=np.int32)
    lengths[:1], lengths[2::3] = capacity, 0
    return lengths


def _paged_inputs(
    rng: np.random.Generator,
    b: int = 3,
    h: int = 6,
    g: int = 2,
    d: int = 40,
    pages: int = 23,
    page: int = 16,
    slots: int = 7,
    dtype: str = "f32",
) -> Arguments:
    lengths = _lengths(rng, b, slots * page)
    return {
        "q": normal(rng, dtype, b, h, d),
        "k": normal(rng, dtype, pages, page, g, d),
        "v": normal(rng, dtype, pages, page, g, d),
        "table": rng.integers(pages, size=(b, slots), dtype=np.int32),
        "lengths": lengths,
        "scale": max(d, 1) ** -0.5,
        "span": 48,
    }


def _mla_inputs(
    rng: np.random.Generator,
    b: int = 3,
    h: int = 6,
    c: int = 40,
    r: int = 16,
    pages: int = 23,
    page: int = 16,
    slots: int = 7,
    dtype: str = "f32",
) -> Arguments:
    return {
        "q": normal(rng, dtype, b, h, c),
        "q_rope": normal(rng, dtype, b, h, r),
        "latent": normal(rng, dtype, pages, page, c),
        "k_rope": normal(rng, dtype, pages, page, r),
        "table": rng.integers(pages, size=(b, slots), dtype=np.int32),
        "lengths": _lengths(rng, b, slots * page),
        "scale": max(c + r, 1) ** -0.5,
    }


def _top_inputs(rng: np.random.Generator, rows: int = 19, vocab: int = 301, dtype: str = "f32") -> Arguments:
    return {"logits": normal(rng, dtype, rows, vocab), "seed": 2**40 + 7, "k": 12, "p": 0.75, "temperature": 0.7}


def _sampling_inputs(
    rng: np.random.Generator, b: int = 19, d: int = 40, vocab: int = 301, dtype: str = "f32"
) -> Arguments:
    hidden, weight = normal(rng, dtype, b, d), normal(rng, dtype, vocab, d, scale=max(d, 1) ** -0.5)
    return {"hidden": hidden, "weight": weight, "seed": 2**40 + 7, "temperature": 0.7, "span": 96}


rope.case(_rope_inputs, reference=_rope)
paged_decode.case(_paged_inputs, reference=_paged_decode)
gumbel_sample.case(_sampling_inputs, reference=_gumbel_sample)
mla_decode.case(_mla_inputs, reference=_mla_decode)
top_k_top_p_sample.case(_top_inputs, reference=_top_k_top_p_sample)
