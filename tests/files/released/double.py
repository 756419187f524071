import portkit as pk


@pk.kernel("n -> n")
def double(x, out):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * 2
