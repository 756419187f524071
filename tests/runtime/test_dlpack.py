import ml_dtypes
import numpy as np
import pytest

import portkit as pk
from portkit.library import add_rmsnorm, softmax


class Bare:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OfALibrary(Bare):
    def __array_namespace__(self):
        return OfALibrary

    @staticmethod
    def from_dlpack(array):
        assert array.__dlpack__()
        return OfALibrary(array)


X = np.arange(12.0).reshape(3, 4)[:, ::-1]
WANTED = np.exp(X) / np.exp(X).sum(1, keepdims=True)


def test_outputs_come_back_in_the_callers_library():
    np.testing.assert_allclose(softmax(Bare(X)), WANTED)
    normed, total = add_rmsnorm(OfALibrary(X), X, w=Bare(X[0]), eps=0.5)
    assert (type(normed), type(total)) == (OfALibrary, OfALibrary)
    np.testing.assert_array_equal(total.array, 2 * X)


def test_an_output_is_written_in_its_own_memory():
    out = OfALibrary(np.zeros((4, 3)).T)
    assert softmax(X, out=out) is out
    np.testing.assert_allclose(out.array, WANTED)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: softmax(Bare(X), Bare(X)), "shares memory"),
        (lambda: softmax(X, Bare(np.broadcast_to(X.copy(), X.shape))), "read-only"),
        (lambda: softmax(Bare(X.astype(ml_dtypes.bfloat16))), "`x` cannot be taken through DLPack"),
        (lambda: add_rmsnorm(Bare(X), X, X[0], eps=Bare(np.ones(()))), "must be a float"),
    ],
)
def test_mistakes(call, words):
    with pytest.raises(pk.CallError, match=words) as caught:
        call()
    assert caught.value.diagnostic.location.path == __file__


@pytest.mark.needs("torch")
def test_bfloat16_crosses_through_torch():
    import torch

    x = torch.tensor(X.copy(), dtype=torch.bfloat16)
    torch.testing.assert_close(softmax(OfALibrary(x)).array, x.softmax(1))


@pytest.mark.gpu
@pytest.mark.parametrize("late", ["owner", "kernel"])
def test_gpu_arrays_are_ordered_with_their_owners_stream(late):
    import torch

    owners = torch.cuda.Stream()

    class OnAStream(Bare):
        def __dlpack__(self, **options):
            with torch.cuda.stream(owners):
                return self.array.__dlpack__(**options)

    values = torch.randn(64, 256, device="cuda")
    x, out = torch.zeros_like(values), torch.zeros_like(values)
    softmax(x, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(owners):
        torch.cuda._sleep(200_000_000 * (late == "owner"))
        x.copy_(values)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000 * (late == "kernel"))
        softmax(OnAStream(x), OnAStream(out))
    with torch.cuda.stream(owners):
        torch.testing.assert_close(out, values.softmax(1))
    torch.testing.assert_close(softmax(OfALibrary(x)).array, values.softmax(1))
