"""The convolution and the normalisation of image models. Axes are in torch's order, with any strides."""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal


@pk.kernel(
    "b c h w, o c kh kw, o? -> b o (h+2*padding-kh)//stride+1 (w+2*padding-kw)//stride+1",
    autocast=True,
)
def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor, out: Tensor, *, stride: pk.Const[int] = 1, padding: pk.Const[int] = 0
) -> None:
    """As `torch.nn.functional.conv2d`, with zeros for padding."""
    pk.require(stride > 0 and padding >= 0)
    batch, filters, height, width = out.shape
    for b, p, o in pk.grid(pk.each(batch), height * width, filters):
        row, column = p.index[:, None] // width, p.index[:, None] % width
        acc = pk.zeros(p, o)
        for down in range(weight.shape[2]):
            for across in range(weight.shape[3]):
                for c in pk.tiles(x.shape[1]):
                    pixels = pk.gather(x, (b, c, row * stride + down - padding, column * stride + across - padding))
                    acc = pk.dot(pixels, weight[o, c, down, across].T, acc)
        pk.scatter(out, (b, o, row, column), acc if bias is None else acc + bias[o])


@pk.kernel("b c ..., c?, c? -> b c ...")
def group_norm(x: Tensor, w: Tensor, bias: Tensor, out: Tensor, *, groups: int, eps: float = 1e-5) -> None:
    """Normalises each of the `groups` runs of channels, over all its positions. `w` and `bias` are for each channel."""
    pk.require(groups > 0 and x.shape[1] % groups == 0)
    share = x.shape[1] // groups
    for b, g in pk.grid(pk.each(x.shape[0]), pk.each(groups)):
        channels = g * share + pk.arange(share)
        group = x[b, channels, :]
        normed = (group - pk.mean(group)) * pk.rsqrt(pk.var(group) + eps)
        if w is not None:
            normed *= w[channels, None]
        out[b, channels, :] = normed if bias is None else normed + bias[channels, None]


def _conv2d(x: Array, weight: Array, bias: Array | None, stride: int, padding: int) -> Array:
    padded = np.pad(x, ((0, 0), (0, 0), (padding, padding), (padding, padding)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
    out = np.einsum("bchwyx,ocyx->bohw", windows, weight, optimize=True)
    return np.asarray(out if bias is None else out + bias[:, None, None])


def _group_norm(x: Array, w: Array | None, bias: Array | None, groups: int, eps: float) -> Array:
    if not x.size:
        return x
    grouped, by_channel = x.reshape(len(x), groups, -1), (-1, *[1] * (x.ndim - 2))
    out = (grouped - grouped.mean(axis=2, keepdims=True)) / np.sqrt(grouped.var(axis=2, keepdims=True) + eps)
    out = out.reshape(x.shape) * (1 if w is None else w.reshape(by_channel))
    return np.asarray(out if bias is None else out + bias.reshape(by_channel))


def _conv_inputs(
    rng: np.random.Generator,
    b: int = 2,
    c: int = 19,
    h: int = 9,
    w: int = 14,
    o: int = 21,
    kh: int = 3,
    kw: int = 2,
    dtype: str = "f32",
) -> Arguments:
    x, weight = normal(rng, dtype, b, c, h, w), normal(rng, dtype, o, c, kh, kw, scale=max(c * kh * kw, 1) ** -0.5)
    return {"x": x, "weight": weight, "bias": normal(rng, dtype, o), "stride": 2, "padding": 2}


def _group_inputs(
    rng: np.random.Generator, b: int = 2, c: int = 12, leading: int = 35, dtype: str = "f32"
) -> Arguments:
    x, w, bias = normal(rng, dtype, b, c, leading), normal(rng, dtype, c), normal(rng, dtype, c)
    return {"x": x, "w": w, "bias": bias, "groups": int(np.gcd(c, 4)), "eps": 1e-3}


conv2d.case(_conv_inputs, reference=_conv2d)
group_norm.case(_group_inputs, reference=_group_norm)
