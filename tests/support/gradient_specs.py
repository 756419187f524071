"""Specs with no backward, each beside the same function in torch. They cover what gradient_cases.py does not."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F

import portkit as pk
from portkit import Tensor

CASES = {}


def case(function, *inputs, **scalars):
    """A tuple among `inputs` is the shape of a float tensor."""

    def register(kernel):
        CASES[kernel.spec.name] = kernel, function, inputs, scalars
        return kernel

    return register


def scanned(step, first, *sequences):
    states = [first]
    for items in zip(*sequences, strict=True):
        states.append(step(states[-1], *items))
    return torch.stack(states[1:])


@case(lambda a, x: scanned(lambda h, a, x: a * h + x, 0, a, x), (6, 5), (6, 5))
@pk.kernel("t d, t d -> t d")
def linear_scan(a: Tensor, x: Tensor, out: Tensor):
    for c in pk.grid(x.shape[1]):
        h = pk.zeros(c)
        for t in range(x.shape[0]):
            h = a[t, c] * h + x[t, c]
            out[t, c] = h


def _selective(x, decay, b, c):
    states = scanned(lambda h, x, b: torch.exp(-(x[:, None] ** 2) * decay.abs()) * h + x[:, None] * b, 0, x, b)
    return (states * c[:, None]).sum(2)


@case(_selective, (5, 3), (3, 4), (5, 4), (5, 4))
@pk.kernel("t d, d n, t n, t n -> t d")
def selective_scan(x: Tensor, decay: Tensor, b: Tensor, c: Tensor, out: Tensor):
    for i in pk.grid(x.shape[1]):
        h = pk.zeros(i, decay.shape[1])
        for t in range(x.shape[0]):
            step = x[t, i][:, None]
            h = pk.exp(-step * step * pk.abs(decay[i, :])) * h + step * b[t, :]
            out[t, i] = pk.sum(h * c[t, :], axis=1)


@case(lambda x, w, h: scanned(lambda h, x: torch.tanh(h @ w + x), h, x.flip(0))[-1], (4, 3, 3), (3, 3), (3, 3))
@pk.kernel("t b d, d d, b d -> b d")
def reversed_rnn(x: Tensor, w: Tensor, first: Tensor, out: Tensor):
    for i in pk.grid(x.shape[1]):
        h = first[i, :]
        for t in reversed(range(x.shape[0])):
            h = pk.tanh(h.to(w.dtype) @ w[:, :] + x[t, i, :])
        out[i, :] = h


@case(lambda x: (x * x).cumsum(0) * x, (7, 3))
@pk.kernel("t d -> t d")
def total_so_far(x: Tensor, out: Tensor):
    for c in pk.grid(x.shape[1]):
        total = pk.zeros(c)
        for t in range(x.shape[0]):
            total += x[t, c] * x[t, c]
            out[t, c] = total * x[t, c]


@case(lambda x: x.cummax(0).values, (7, 3))
@pk.kernel("t d -> t d")
def maximum_so_far(x: Tensor, out: Tensor):
    for c in pk.grid(x.shape[1]):
        top = pk.full(c, value=-math.inf)
        for t in range(x.shape[0]):
            top = pk.maximum(top, x[t, c])
            out[t, c] = top


@case(lambda x: F.max_pool1d(x, 3, 2), (3, 9))
@pk.kernel("c 2*n+1 -> c n")
def max_pool(x: Tensor, out: Tensor):
    for c, i in pk.grid(*out.shape):
        top = pk.full(c, i, value=-math.inf)
        for tap in range(3):
            top = pk.maximum(top, x[c, 2 * i.index + tap])
        out[c, i] = top


@case(lambda x, w: F.conv1d(x.mT, w.permute(2, 1, 0)).mT, (2, 9, 4), (3, 4, 5))
@pk.kernel("b t c, taps c f -> b t-taps+1 f")
def convolution(x: Tensor, w: Tensor, out: Tensor):
    for b, t, f in pk.grid(pk.each(out.shape[0]), out.shape[1], out.shape[2]):
        acc = pk.zeros(t, f)
        for tap in range(w.shape[0]):
            acc += x[b, t + tap, :] @ w[tap, :, f]
        out[b, t, f] = acc


@case(lambda x, w, groups: F.group_norm(x, groups, w), (3, 12), (12,), groups=3)
@pk.kernel("b c, c -> b c")
def group_norm(x: Tensor, w: Tensor, out: Tensor, *, groups: int):
    size = x.shape[1] // groups
    for g, b in pk.grid(pk.each(groups), x.shape[0]):
        own = g * size + pk.arange(size)
        centred = x[b, own] - pk.sum(x[b, own], axis=1, keepdims=True) / size
        out[b, own] = centred * pk.rsqrt(pk.sum(centred**2, axis=1, keepdims=True) / size + 1e-5) * w[own]


@case(lambda x: (x - x.mean(0)) / x.std(0, correction=0), (6, 6))
@pk.kernel("n n -> n n")
def two_grids(x: Tensor, out: Tensor):
    n = x.shape[0]
    sums = pk.scratch((2, n), x.dtype.compute)
    for r, c in pk.grid(n, n):
        pk.atomic_add(sums, (0, c), pk.sum(x[r, c], axis=0) / n)
        pk.atomic_add(sums, (1, c), pk.sum(x[r, c] ** 2, axis=0) / n)
    for r, c in pk.grid(n, n):
        out[r, c] = (x[r, c] - sums[0, c]) * pk.rsqrt(sums[1, c] - sums[0, c] ** 2)


@case(lambda x, ids, bins: x.new_zeros(bins, 3).index_add(0, ids, x * x), (5, 3), torch.tensor([2, 0, 2, 3, 2]), bins=4)
@pk.kernel("n d, n:i64 -> bins d")
def index_add(x: Tensor, ids: Tensor, out: Tensor, *, bins: int):
    for i, c in pk.grid(*x.shape):
        pk.atomic_add(out, (ids[i], c), x[i, c] ** 2)


@case(lambda base, x, ids: base.index_copy(0, ids[1:], x[1:]), (5, 3), (4, 3), torch.tensor([2, 0, 2, 4]))
@pk.kernel("m d, n d, n:i64 -> m d")
def last_store_wins(base: Tensor, x: Tensor, ids: Tensor, out: Tensor):
    for c in pk.grid(x.shape[1]):
        out[:, c] = base[:, c]
        for t in range(x.shape[0]):
            out[ids[t], c] = x[t, c]


@case(
    lambda x, n: torch.stack([x[b, :k].exp().sum(0) + x[b, :k].amax(0) for b, k in enumerate(n)]),
    (3, 6, 2),
    torch.tensor([6, 1, 4]),
)
@pk.kernel("b t d, b:i64 -> b d")
def ragged_pool(x: Tensor, lengths: Tensor, out: Tensor):
    for b, c in pk.grid(pk.each(x.shape[0]), x.shape[2]):
        total, top = pk.zeros(c), pk.full(c, value=-math.inf)
        for t in pk.tiles(lengths[b]):
            total += pk.sum(pk.exp(x[b, t, c]), axis=0)
            top = pk.maximum(top, pk.max(x[b, t, c], axis=0))
        out[b, c] = total + top


@case(lambda x: torch.stack([row.sqrt() if row.min() > 0 else 2 * row for row in x]), (8, 2))
@pk.kernel("n d -> n d")
def guarded_root(x: Tensor, out: Tensor):
    for r in pk.grid(pk.each(x.shape[0])):
        row = x[r, :]
        if pk.min(row) > 0:
            out[r, :] = pk.sqrt(row)
        else:
            out[r, :] = 2 * row


@case(lambda x: (x.amax(1), (x - x.amax(1, True)).exp()), (4, 5))
@pk.kernel("n d -> n, n d")
def maximum_that_does_not_cancel(x: Tensor, top: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        most = pk.max(x[r, :], axis=1)
        top[r], out[r, :] = most, pk.exp(x[r, :] - most[:, None])


@case(lambda x, y: (x.abs() ** y, x % y + torch.minimum(x, y).cos() * torch.log2(y * y)), (9,), (9,))
@pk.kernel("n, n -> n, n")
def functions(x: Tensor, y: Tensor, power: Tensor, rest: Tensor):
    for i in pk.grid(x.shape[0]):
        power[i] = pk.abs(x[i]) ** y[i]
        rest[i] = x[i] % y[i] + pk.cos(pk.minimum(x[i], y[i])) * pk.log2(y[i] * y[i])


@case(lambda x, w: (x * w).T + x.diagonal(), (4, 4), ())
@pk.kernel("n n, () -> n n")
def transposed(x: Tensor, w: Tensor, out: Tensor):
    for i, j in pk.grid(*out.shape):
        out[i, j] = (x[j, i] * w[()]).T + pk.gather(x, (j.index, j.index))


def _windowed(q, k, v, window):
    behind = torch.arange(q.shape[1], device=q.device)[:, None] - torch.arange(k.shape[1], device=q.device)
    return F.scaled_dot_product_attention(q, k, v, (behind >= 0) & (behind < window), scale=1, enable_gqa=True)


@case(_windowed, (4, 37, 8), (2, 41, 8), (2, 41, 8), window=5)
@pk.kernel("h s d, g t d, g t d -> h s d")
def online_attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, window: int):
    heads, queries, depth = q.shape
    share = heads // k.shape[0]
    for h, i in pk.grid(pk.each(heads), queries):
        top, total, acc = pk.full(i, value=-math.inf), pk.zeros(i), pk.zeros(i, depth)
        for j in pk.tiles(min(i.stop, k.shape[1])):
            behind = i.index[:, None] - j.index
            score = pk.where((behind >= 0) & (behind < window), q[h, i, :] @ k[h // share, j, :].T, -math.inf)
            new_top = pk.maximum(top, pk.max(score, axis=1))
            shift = pk.where(new_top == -math.inf, 0.0, new_top)
            weight, fade = pk.exp(score - shift[:, None]), pk.exp(top - shift)
            total, top = total * fade + pk.sum(weight, axis=1), new_top
            acc = acc * fade[:, None] + weight.to(v.dtype) @ v[h // share, j, :]
        out[h, i, :] = acc / total[:, None]


@pk.inline
def chain(first, then):
    return first[0] * then[0], first[1] * then[0] + then[1]


@case(lambda a, x: scanned(lambda h, a, x: a * h + x, 0, a.T.sigmoid(), x.T).T, (3, 7), (3, 7))
@pk.kernel("r t, r t -> r t")
def parallel_scan(a: Tensor, x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        out[r, :] = pk.scan(chain, (pk.sigmoid(a[r, :]), x[r, :]), axis=1)[1]


@pk.inline
def log_add(first, then):
    return pk.maximum(first, then) + pk.log1p(pk.exp(-pk.abs(first - then)))


@case(lambda x: (x.flip(1).logcumsumexp(1).flip(1), x.relu().prod(1) + x.prod(1)), (5, 3))
@pk.kernel("r t -> r t, r")
def other_scans(x: Tensor, out: Tensor, product: Tensor):
    for r in pk.grid(x.shape[0]):
        out[r, :] = pk.scan(log_add, x[r, :], axis=1, reverse=True)
        product[r] = pk.prod(pk.maximum(x[r, :], 0), axis=1) + pk.prod(x[r, :], axis=1)


@case(lambda x, k: (x.topk(k).values.softmax(1), x.sort().values * x), (4, 9), k=3)
@pk.kernel("r e -> r k, r e")
def routing(x: Tensor, weights: Tensor, ranked: Tensor, *, k: pk.Const[int]):
    for r in pk.grid(x.shape[0]):
        best = pk.topk(x[r, :], k, axis=1)[0]
        weights[r, :] = pk.exp(best - pk.logsumexp(best, axis=1, keepdims=True))
        ranked[r, :] = pk.sort(x[r, :], axis=1) * x[r, :]


def _butterflies(x):
    for stride in (1, 2, 4):
        a, b = x.unflatten(-1, (-1, 2, stride)).unbind(-2)
        x = torch.stack((a + b, a * b), -2).flatten(-3)
    return x


@case(_butterflies, (2, 3, 8))
@pk.kernel("... 8 -> ... 8")
def butterflies(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        for stride in (1, 2, 4):
            pairs = row.reshape(r, -1, 2, stride)
            a, b = pairs[:, :, 0], pairs[:, :, 1]
            row = pk.stack((a + b, a * b), axis=2).reshape(r, 8)
        out[r, :] = row


@case(lambda x, w, act: torch.tanh(F.group_norm(x.flatten(0, 1), 2, w)).view_as(x), (2, 3, 6), (6,), act=pk.tanh)
@pk.kernel("... 2*n, 2*n, 2*n? -> ... 2*n")
def optional_bias(x: Tensor, w: Tensor, bias: Tensor, out: Tensor, *, act: pk.Const[Callable]):
    for r in pk.grid(x.shape[0]):
        groups = x[r, :].reshape(r, 2, -1)
        centred = groups - pk.mean(groups, axis=2, keepdims=True)
        y = (centred * pk.rsqrt(pk.var(groups, axis=2, keepdims=True) + 1e-5)).reshape(r, -1) * w[:]
        out[r, :] = act(y if bias is None else y + bias[:])


@case(lambda a, b: torch.atan2(a @ b, (a @ b).expm1() + 2), (3, 2, 4), (3, 4, 5))
@pk.kernel("g m k, g k n -> g m n")
def batched(a: Tensor, b: Tensor, out: Tensor):
    for g in pk.grid(a.shape[0]):
        product = pk.dot(a[g, :, :], b[g, :, :])
        out[g, :, :] = pk.atan2(product, pk.expm1(product) + 2)


@case(lambda a, b: torch.linalg.solve_triangular(a, b, upper=False, unitriangular=True), (4, 4), (4, 3))
@pk.kernel("n n, n d -> n d")
def substitution(a: Tensor, b: Tensor, out: Tensor):
    for c in pk.grid(b.shape[1]):
        x = b[:, c]
        for row in range(a.shape[0]):
            known = pk.where(pk.arange(a.shape[0]) < row, a[row, :], 0.0)
            x[row] = x[row] - pk.sum(known[:, None] * x, axis=0)
        out[:, c] = x


def _halved(x):
    while x.abs() > 0.3:
        x = x.sin() / 2
    return x


@case(lambda x: torch.stack([*map(_halved, x)]), (6,))
@pk.kernel("n -> n")
def early_exit(x: Tensor, out: Tensor):
    for i in pk.grid(pk.each(x.shape[0])):
        value = x[i]
        for _ in range(5):
            if abs(value) <= 0.3:
                break
            value = pk.sin(value) / 2
        out[i] = value


@case(lambda x, w: F.conv2d(x, w, padding=1), (2, 4, 5, 6), (7, 4, 3, 3))
@pk.kernel("b c h w, f c 3 3 -> b f h w")
def padded_convolution(x: Tensor, weight: Tensor, out: Tensor):
    for b, y, f, i in pk.grid(pk.each(x.shape[0]), pk.each(x.shape[2]), weight.shape[0], x.shape[3]):
        acc = pk.zeros(f, i)
        for down in range(3):
            for across in range(3):
                acc += weight[f, :, down, across] @ x[b, :, y + down - 1, i + across - 1]
        out[b, f, y, i] = acc


@case(
    lambda x, w, labels: F.cross_entropy(x @ w.T, labels, reduction="none"), (4, 3), (7, 3), torch.tensor([1, 6, 0, 1])
)
@pk.kernel("n d, words d, n:i64 -> n")
def linear_loss(x: Tensor, w: Tensor, labels: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        logits = x[i, :] @ w[:, :].T
        out[i] = pk.logsumexp(logits, axis=1) - pk.take_along_axis(logits, labels[i][:, None], axis=1)[:, 0]
