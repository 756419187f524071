"""Draws kernels from six families, in several spellings, at the shapes of real models.

Each function takes a `random.Random`, and `size`, through which every length passes so that tests can shrink it.
"""

import math
import random

from cases import Case, Input, in_grid, indented, spec

HIDDEN = (384, 768, 1024, 1280, 2048, 2880, 3584, 4096, 5120, 7168, 8192, 11008, 14336)
TOKENS = (1, 8, 32, 77, 197, 512, 1000, 1500, 2048, 3000, 4096, 8192, 12608, 16384, 32768, 131072)
VOCABULARIES = (1000, 32000, 50257, 128256, 151936)
IMAGES = ((64, 112), (96, 56), (256, 56), (320, 64), (512, 28), (640, 32), (1024, 14), (2048, 7), (3, 224))
HEADS = ((12, 64), (16, 64), (16, 72), (32, 80), (32, 96), (32, 128), (28, 128), (64, 128), (8, 256))
MOST_ELEMENTS, MOST_FLOPS = 1 << 26, 6e11
NAMES = "abcd"
# In the spec, and in torch.
UNARY = (
    ("pk.maximum({}, 0)", "torch.relu({})"),
    ("pk.tanh({})", "torch.tanh({})"),
    ("pk.sigmoid({})", "torch.sigmoid({})"),
    ("{0} * pk.sigmoid({0})", "F.silu({})"),
    ("0.5 * {0} * (1 + pk.erf({0} * 0.7071067811865476))", "F.gelu({})"),
    ("pk.abs({})", "torch.abs({})"),
    ("pk.clip({}, -1, 1)", "torch.clamp({}, -1, 1)"),
    ("pk.where({0} > 0, {0}, 0.1 * {0})", "F.leaky_relu({}, 0.1)"),
    ("{}", "{}"),
)


def activations(rng, least_rank=1):
    while True:
        batch, tokens, hidden = rng.choice((1, 2, 4, 8, 32, 64, 256)), rng.choice(TOKENS), rng.choice(HIDDEN)
        (channels, side), (heads, depth) = rng.choice(IMAGES), rng.choice(HEADS)
        shape = rng.choice(
            [
                (tokens * hidden,),
                *[(tokens, hidden)] * 3,
                (tokens, rng.choice(VOCABULARIES)),
                (tokens * batch, rng.choice((3, 8, 64, 128, 256))),
                (batch, tokens, hidden),
                (batch, channels, side * side),
                (batch, channels, side, side),
                (batch, tokens, heads, depth),
            ]
        )
        if len(shape) >= least_rank and 1 << 12 <= math.prod(shape) <= MOST_ELEMENTS:
            return shape


def float_type(rng):
    return rng.choice(("bfloat16", "bfloat16", "float16", "float32"))


def spelled_axes(rng, axes, tensor="x"):
    """Each axis as a tile, one at a time, or whole: the grid's indices, and the index for each axis."""
    scalars = rng.randint(0, max(len(axes) - 1, 0))
    whole = axes[-1:] if len(axes) > scalars and rng.random() < 0.3 else []
    extents = {axis: f"{tensor}.shape[{axis}]" for axis in axes if axis not in whole}
    grid = {"ijkl"[axis]: f"pk.each({size})" if axis in axes[:scalars] else size for axis, size in extents.items()}
    return grid, {axis: ":" if axis in whole else "ijkl"[axis] for axis in axes}, axes[:scalars]


def elementwise(rng, size):
    shape, dtype = tuple(map(size, activations(rng))), float_type(rng)
    axes = list(range(len(shape)))
    grid, index, scalars = spelled_axes(rng, axes)
    tiled = [axis for axis in axes if axis not in scalars]
    inputs, signature = {"x": Input(shape, dtype)}, [" ".join(NAMES[: len(shape)])]
    lines, theirs = [f"v = x[{', '.join(index.values())}]"], "x"
    for name in "yz"[: rng.randint(0, 2)]:
        own = axes if rng.random() < 0.5 else sorted(rng.sample(axes, rng.randint(1, len(axes))))
        order = (*range(len(own) - 2), len(own) - 1, len(own) - 2) if len(own) > 1 and rng.random() < 0.15 else None
        inputs[name] = Input(tuple(shape[axis] for axis in own), dtype, order=order)
        signature.append(" ".join(NAMES[axis] for axis in own))
        operand = f"{name}[{', '.join(index[axis] for axis in own)}]"
        if set(own) & set(tiled):
            operand += f"[{', '.join(':' if axis in own else 'None' for axis in tiled)}]"
        operator = rng.choice("+*-")
        lines.append(f"v = v {operator} {operand}")
        theirs = f"({theirs} {operator} {name}[{', '.join(':' if axis in own else 'None' for axis in axes)}])"
    ours, function = rng.choice(UNARY[: -1 if len(inputs) == 1 else None])
    order, theirs = axes, function.format(theirs)
    value = ours.format("v")
    if len(tiled) == 2 and rng.random() < 0.35:
        order, value = [*axes[:-2], axes[-1], axes[-2]], f"({value}).T"
        theirs = f"{theirs}.mT"
    lines.append(f"out[{', '.join(index[axis] for axis in order)}] = {value}")
    signature = f"{', '.join(signature)} -> {' '.join(NAMES[axis] for axis in order)}"
    source = spec(signature, " ".join([*inputs, "out"]), in_grid(grid, lines))
    return Case("elementwise", "transpose" if order != axes else "map", source, (f"{theirs}.contiguous()",), inputs)


def reduction(rng, size):
    shape, dtype = tuple(map(size, activations(rng))), float_type(rng)
    kind = rng.choice(("sum", "sum", "mean", "max", "norm", "var", "logsumexp", "dot", "argmax", "cumsum", "cumsum"))
    axes = list(range(len(shape)))
    over = sorted(rng.sample(axes, 1 if kind in ("argmax", "cumsum") else rng.randint(1, min(len(axes), 3))))
    kept = [axis for axis in axes if axis not in over]
    grid, index, scalars = spelled_axes(rng, kept)
    tile = [axis for axis in axes if axis not in scalars]
    inputs = {name: Input(shape, dtype) for name in "xy"[: 1 + (kind == "dot")]}

    def load(name, along=":"):
        return f"{name}[{', '.join(index.get(axis, along if axis == over[0] else ':') for axis in axes)}]"

    def folded(how, value, keeps=False):
        for axis in reversed(over):
            value = f"pk.{how}({value}, axis={tile.index(axis)}{', keepdims=True' * keeps})"
        return value

    count, dims = " * ".join(f"x.shape[{axis}]" for axis in over), tuple(over)
    results, pin = kept, ":i64" if kind == "argmax" else ":f32"
    terms = {"norm": "{x} * {x}", "dot": "{x} * {y}"}.get(kind, "{x}")
    ending = {"mean": f"{{}} / ({count})", "norm": "pk.sqrt({})"}.get(kind, "{}")
    how = "max" if kind == "max" else "sum"
    if kind == "cumsum":
        results, pin, index[over[0]] = axes, ":f32", ":"
        lines, value = [], f"pk.cumsum({load('x')}, axis={tile.index(over[0])})"
    elif kind == "argmax":
        lines, value = [], folded("argmax", load("x"))
    elif kind == "var":
        lines = [f"v = {load('x')}", f"gap = v - {folded('sum', 'v', True)} / ({count})"]
        value = f"{folded('sum', 'gap * gap')} / ({count})"
    elif kind == "logsumexp":
        lines = [f"v = {load('x')}", f"e = pk.exp(v - {folded('max', 'v', True)})"]
        value = f"{folded('max', 'v')} + pk.log({folded('sum', 'e')})"
    elif rng.random() < 0.5:
        lines, value = [], ending.format(folded(how, terms.format(x=load("x"), y=load("y"))))
    else:
        part = folded(how, terms.format(x=load("x", "t"), y=load("y", "t")))
        step = f"total = pk.maximum(total, {part})" if kind == "max" else f"total += {part}"
        lines = [
            f"total = {'-math.inf' if kind == 'max' else 0.0}",
            f"for t in pk.tiles(x.shape[{over[0]}]):",
            *indented([step]),
        ]
        value = ending.format("total")
    lines.append(f"out[{', '.join(index[axis] for axis in results) or '()'}] = {value}")
    theirs = {
        "sum": f"x.sum({dims}, dtype=torch.float32)",
        "mean": f"x.mean({dims}, dtype=torch.float32)",
        "max": f"x.amax({dims}).float()",
        "norm": f"torch.linalg.vector_norm(x, dim={dims}, dtype=torch.float32)",
        "var": f"x.float().var({dims}, correction=0)",
        "logsumexp": f"x.float().logsumexp({dims})",
        "dot": f"(x.float() * y).sum({dims})",
        "argmax": f"x.argmax({over[0]})",
        "cumsum": f"x.cumsum({over[0]}, dtype=torch.float32)",
    }[kind]
    own = " ".join(NAMES[: len(shape)])
    signature = f"{', '.join([own] * len(inputs))} -> {' '.join(NAMES[axis] for axis in results) or '()'}{pin}"
    return Case(
        "reduction",
        f"{kind} over {over}",
        spec(signature, " ".join([*inputs, "out"]), in_grid(grid, lines)),
        (theirs,),
        inputs,
    )


def norm(rng, size):
    shape, dtype = tuple(map(size, activations(rng, 2))), float_type(rng)
    kind = rng.choice(("softmax", "softmax", "log_softmax", "layernorm", "layernorm", "rmsnorm", "l2", "standardize"))
    axes = list(range(len(shape)))
    along = axes[-1] if kind in ("layernorm", "rmsnorm") or rng.random() < 0.6 else rng.choice(axes)
    grid, index, scalars = spelled_axes(rng, [axis for axis in axes if axis != along])
    place = ", ".join(index.get(axis, ":") for axis in axes)
    over = f"axis={along - sum(axis < along for axis in scalars)}, keepdims=True"
    inputs, lines, x, n = {"x": Input(shape, dtype)}, [f"v = x[{place}]"], "x", f"x.shape[{along}]"
    if rng.random() < 0.3:
        inputs["y"], x = inputs["x"], "(x + y)"
        lines.append(f"v = v + y[{place}]")
    vectors = {"layernorm": "wb", "rmsnorm": "w"}.get(kind, "")
    centred = [f"v = v - pk.sum(v, {over}) / {n}"]
    scaled = f"v * pk.rsqrt(pk.sum(v * v, {over}) / {n} + 1e-5)"
    steps, value, theirs = {
        "softmax": ([f"e = pk.exp(v - pk.max(v, {over}))"], f"e / pk.sum(e, {over})", f"{x}.softmax({along})"),
        "log_softmax": (
            [f"v = v - pk.max(v, {over})"],
            f"v - pk.log(pk.sum(pk.exp(v), {over}))",
            f"{x}.log_softmax({along})",
        ),
        "layernorm": (centred, f"{scaled} * w[:] + b[:]", f"F.layer_norm({x}, w.shape, w, b)"),
        "rmsnorm": ([], f"{scaled} * w[:]", f"F.rms_norm({x}, w.shape, w, 1e-5)"),
        "l2": ([], f"v / pk.maximum(pk.sqrt(pk.sum(v * v, {over})), 1e-12)", f"F.normalize({x}, dim={along})"),
        "standardize": (
            centred,
            scaled,
            f"(({x} - {x}.mean({along}, True)) * torch.rsqrt({x}.var({along}, False, True) + 1e-5))",
        ),
    }[kind]
    own = " ".join(NAMES[: len(shape)])
    signature = f"{', '.join([own] * len(inputs) + [NAMES[along]] * len(vectors))} -> {own}"
    inputs |= dict.fromkeys(vectors, Input((shape[along],), dtype))
    source = spec(signature, " ".join([*inputs, "out"]), in_grid(grid, [*lines, *steps, f"out[{place}] = {value}"]))
    return Case("norm", f"{kind} along {along}", source, (theirs,), inputs)


def matmul_sizes(rng):
    while True:
        m, n, k = (
            rng.choice(TOKENS),
            rng.choice((64, 128, 256, *HIDDEN, *HIDDEN, 32000)),
            rng.choice((64, 128, *HIDDEN, *HIDDEN)),
        )
        if rng.random() < 0.15:
            m, k = k, m
        if k >= 32 and 2 * m * n * k <= MOST_FLOPS and max(m * n, m * k, n * k) <= 2 * MOST_ELEMENTS:
            return m, n, k


def matmul_operands(rng, size, batch=()):
    (m, n, k), dtype = matmul_sizes(rng), rng.choice(("bfloat16",) * 6 + ("float16",) * 3 + ("float32",))
    m = max(m // math.prod(batch) // (8 if dtype == "float32" else 1), 1)
    n = min(n, 1024) if batch else n
    swapped, (m, n, k) = (*range(len(batch)), len(batch) + 1, len(batch)), map(size, (m, n, k))
    a = Input((*batch, m, k), dtype, order=swapped if rng.random() < 0.15 and m % 8 == 0 else None)
    return a, Input((*batch, k, n), dtype, order=swapped if rng.random() < 0.6 else None, scale=k**-0.5)


def matmul(rng, size):
    batch = (size(rng.choice((4, 12, 32))),) if rng.random() < 0.2 else ()
    a, b = matmul_operands(rng, size, batch)
    (m, k), n, dtype = a.shape[-2:], b.shape[-1], a.dtype
    g, at = "g " * len(batch), "g, " * len(batch)
    inputs, signature = {"a": a, "b": b}, [f"{g}m k", f"{g}k n"]

    def extra(name, axes, shape):
        inputs[name] = Input(shape, dtype)
        signature.append(axes)

    left, theirs, label = f"a[{at}i, K]", "a", ["matmul"]
    if (prologue := rng.choice(("", "", "", "", "scale", "relu"))) == "scale":
        extra("s", "k", (k,))
        left, theirs = f"({left} * s[K]).to(a.dtype)", "(a * s)"
    elif prologue:
        left, theirs = f"pk.maximum({left}, 0).to(a.dtype)", "torch.relu(a)"
    theirs, right = f"({theirs} @ b)", f"b[{at}K, j]"
    step = rng.choice((f"acc = pk.dot({left}, {right}, acc)", f"acc += {left} @ {right}", ""))
    lines = ["acc = pk.zeros(i, j)", "for k in pk.tiles(a.shape[-1]):", *indented([step.replace("K", "k")])]
    lines = lines if step else [f"acc = {left} @ {right}".replace("K", ":")]
    epilogues = rng.sample(("bias", "activation", "residual", "row scale", "gate"), rng.randint(0, 2))
    for epilogue in epilogues:
        if epilogue == "bias":
            extra("bias", "n", (n,))
            ours, theirs = "acc + bias[j]", f"({theirs} + bias)"
        elif epilogue == "row scale":
            extra("r", "m", (m,))
            ours, theirs = "acc * r[i][:, None]", f"({theirs} * r[:, None])"
        elif epilogue == "activation":
            ours, function = rng.choice(UNARY[:5])
            ours, theirs = ours.format("acc"), function.format(theirs)
        else:
            name, operator = ("c", "+") if epilogue == "residual" else ("d", "*")
            extra(name, f"{g}m n", (*batch, m, n))
            ours, theirs = f"acc {operator} {name}[{at}i, j]", f"({theirs} {operator} {name})"
        lines.append(f"acc = {ours}")
    grid = dict.fromkeys("g" * len(batch), "pk.each(a.shape[0])") | {"i": "a.shape[-2]", "j": "b.shape[-1]"}
    source = spec(
        f"{', '.join(signature)} -> {g}m n", " ".join([*inputs, "out"]), in_grid(grid, [*lines, f"out[{at}i, j] = acc"])
    )
    return Case("matmul", ", ".join(filter(None, [prologue, *label, *epilogues])), source, (theirs,), inputs)


def attention_sizes(rng):
    while True:
        batch, (heads, depth) = rng.choice((1, 2, 4, 8, 32, 64)), rng.choice(HEADS)
        keys = rng.choice((77, 128, 197, 512, 1024, 1500, 2048, 4096, 8192, 32768))
        queries = rng.choice((keys, keys, keys, 1, 16, 1024))
        flops = 4 * batch * heads * queries * keys * depth
        if flops <= MOST_FLOPS and batch * heads * max(queries, keys) * depth <= MOST_ELEMENTS:
            return batch, heads, queries, keys, depth


def attention_peers(options):
    backends = ("CUDNN_ATTENTION", "EFFICIENT_ATTENTION" if "attn_mask" in options else "FLASH_ATTENTION")
    return tuple(f"sdpa(q, k, v, backend='{backend}'{options})" for backend in backends)


def attention(rng, size):
    batch, heads, queries, keys, depth = attention_sizes(rng)
    variants = ["plain", "plain", "grouped", *["causal", "causal"] * (queries == keys)]
    variant = rng.choice(variants + ["bias"] * (heads * queries * keys <= MOST_ELEMENTS and keys % 8 == 0))
    batch, group, queries, keys, depth = (
        size(batch),
        4 if variant == "grouped" else 1,
        size(queries),
        size(keys),
        size(depth),
    )
    heads, dtype = size(heads // group), rng.choice(("bfloat16", "float16"))
    order = rng.choice((None, (0, 2, 1, 3)))
    inputs = {"q": Input((batch, heads * group, queries, depth), dtype, order=order)}
    inputs |= dict.fromkeys("kv", Input((batch, heads, keys, depth), dtype, order=order))
    inputs |= {"bias": Input((heads, queries, keys), dtype)} if variant == "bias" else {}
    form, head = rng.choice(("online", "online", "textbook", "softmax first")), "h // 4" if group > 1 else "h"
    j, positions = ("j", "j.index") if form == "online" else (":", "pk.arange(k.shape[2])")
    scale = rng.choice(("/ math.sqrt(q.shape[3])", "* q.shape[3] ** -0.5"))
    scores = [f"score = (q[b, h, i, :] @ k[b, {head}, {j}, :].T) {scale}" + f" + bias[h, i, {j}]" * (variant == "bias")]
    floor = rng.choice(("-math.inf", "-1e30"))
    scores += [f"score = pk.where({positions}[None, :] <= i.index[:, None], score, {floor})"] * (variant == "causal")
    values = f"v[b, {head}, {j}, :]"
    if form == "online":
        steps = [
            "new = pk.maximum(top, pk.max(score, axis=1))",
            "weight, fade = pk.exp(score - new[:, None]), pk.exp(top - new)",
            "total, top = total * fade + pk.sum(weight, axis=1), new",
            f"acc = acc * fade[:, None] + weight.to(v.dtype) @ {values}",
        ]
        lines = [f"top, total, acc = pk.full(i, value={floor}), pk.zeros(i), pk.zeros(i, q.shape[3])"]
        lines += [f"for j in pk.tiles({'i.stop' if variant == 'causal' else 'k.shape[2]'}):", *indented(scores + steps)]
        value = "acc / total[:, None]"
    else:
        lines = [
            *scores,
            "e = pk.exp(score - pk.max(score, axis=1, keepdims=True))",
            "total = pk.sum(e, axis=1, keepdims=True)",
        ]
        value = f"(e.to(v.dtype) @ {values}) / total" if form == "textbook" else f"(e / total).to(v.dtype) @ {values}"
    g = "g" if group > 1 else "h"
    signature = f"b h s d, b {g} t d, b {g} t d{', h s t' * (variant == 'bias')} -> b h s d"
    grid = {"b": "pk.each(q.shape[0])", "h": "pk.each(q.shape[1])", "i": "q.shape[2]"}
    source = spec(signature, " ".join([*inputs, "out"]), in_grid(grid, [*lines, f"out[b, h, i, :] = {value}"]))
    options = {"causal": ", is_causal=True", "grouped": ", enable_gqa=True", "bias": ", attn_mask=bias[None]"}
    return Case("attention", f"{variant}, {form}", source, attention_peers(options.get(variant, "")), inputs)


def indexing(rng, size):
    while True:
        rows, width, table = (
            rng.choice(TOKENS[2:]),
            rng.choice((16, 64, 128, *HIDDEN)),
            rng.choice((64, 4096, *VOCABULARIES)),
        )
        if max(rows, table) * width <= 2 * MOST_ELEMENTS:
            break
    rows, width, table, dtype = size(rows), size(width), size(table), float_type(rng)
    kind = rng.choice(
        ("embedding", "embedding", "bag", "index_add", "permute", "take_along", "select columns", "count")
    )
    grid, j = ({"i": "ROWS", "j": "x.shape[1]"}, "j") if rng.random() < 0.6 else ({"i": "ROWS"}, ":")
    scalars, picked = {}, size(rng.choice((4, 8, 32)))
    ids, x = Input((rows,), "int64", table), Input((table, width), dtype)
    if kind == "embedding":
        signature, lines, theirs = "v d, n:i64 -> n d", [f"out[i, {j}] = x[ids[i], {j}] * 2.0"], "x[ids] * 2.0"
    elif kind == "bag":
        signature, ids = "v d, n e:i64 -> n d", Input((max(rows // 8, 1), picked), "int64", table)
        lines = ["acc = 0.0", "for e in range(ids.shape[1]):", f"    acc += x[ids[i, e], {j}]", f"out[i, {j}] = acc"]
        theirs = "F.embedding_bag(ids, x, mode='sum')", "x[ids].sum(1)"
    elif kind == "index_add":
        signature, x, scalars = "n d, n:i64 -> bins d:f32", Input((rows, width), dtype), {"bins": table}
        lines = [f"pk.atomic_add(out, (ids[i], {'slice(None)' if j == ':' else j}), x[i, {j}])"]
        theirs = "x.new_zeros(bins, x.shape[1], dtype=torch.float32).index_add_(0, ids, x.float())"
    elif kind == "permute":
        signature, x, ids = "n d, n:i64 -> n d", Input((rows, width), dtype), Input((rows,), "int64", rows)
        lines, theirs = [f"out[ids[i], {j}] = x[i, {j}]"], "torch.empty_like(x).index_copy_(0, ids, x)"
    elif kind == "take_along":
        signature, x, ids = "n d, n e:i64 -> n e", Input((rows, width), dtype), Input((rows, picked), "int64", width)
        grid, lines = {"i": "ROWS"}, ["out[i, :] = pk.gather(x, (i.index[:, None], ids[i, :]))"]
        theirs = "x.gather(1, ids)"
    elif kind == "select columns":
        signature, x, ids = (
            "n d, e:i64 -> n e",
            Input((rows, width), dtype),
            Input((max(width // 2, 1),), "int64", width),
        )
        grid, lines, theirs = {"i": "x.shape[0]", "j": "ids.shape[0]"}, ["out[i, j] = x[i, ids[j]]"], "x[:, ids]"
    else:
        count, scalars = size(min(rows * width, MOST_ELEMENTS // 2)), {"bins": table}
        signature, x, ids = "n, n:i64 -> bins:f32", Input((count,), dtype), Input((count,), "int64", table)
        grid, lines = {"i": "ROWS"}, ["pk.atomic_add(out, (ids[i],), x[i])"]
        theirs = "x.new_zeros(bins, dtype=torch.float32).index_add_(0, ids, x.float())"
    grid = {name: extent.replace("ROWS", "ids.shape[0]") for name, extent in grid.items()}
    source = spec(signature, "x ids out" + " * bins: int" * bool(scalars), in_grid(grid, lines))
    return Case(
        "indexing", kind, source, theirs if isinstance(theirs, tuple) else (theirs,), {"x": x, "ids": ids}, scalars
    )


def library_matmul(rng, size):
    a, b = matmul_operands(rng, size)
    return Case("matmul", "library", "from portkit.library import matmul as spec\n", ("a @ b",), {"a": a, "b": b})


def library_attention(rng, size):
    batch, heads, queries, keys, depth = map(size, attention_sizes(rng))
    causal, order = queries == keys and rng.random() < 0.5, rng.choice((None, (0, 2, 1, 3)))
    inputs = {
        name: Input((batch, heads, n, depth), order=order) for name, n in zip("qkv", (queries, keys, keys), strict=True)
    }
    source, scalars = "from portkit.library import attention as spec\n", {"scale": depth**-0.5, "causal": causal}
    return Case(
        "attention", "library" + ", causal" * causal, source, attention_peers(", is_causal=causal"), inputs, scalars
    )


SETS = {
    "kernels": (elementwise, reduction, norm, matmul, attention, indexing),
    "shapes": (library_matmul, library_matmul, library_attention),
}


def draw(name, seed, size=int):
    """The families take turns, so any run of seeds weights them equally."""
    families = SETS[name]
    return families[seed % len(families)](random.Random(f"{name} {seed}"), size)
