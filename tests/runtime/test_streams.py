"""CUDA graphs, side streams and threads."""

import concurrent.futures

import pytest
from support.torch_kernels import DEVICES, histogram, leaves, torch

import portkit as pk
from portkit.library import matmul, rmsnorm

TARGETS = ["cuda", "triton"]


def step(x, w, weight, norm=rmsnorm, product=matmul):
    """Its backward has a workspace, and its matmul takes tensor maps on Hopper."""
    inputs = [tensor.detach().requires_grad_() for tensor in (x, w, weight)]
    y = product(norm(*inputs[:2], eps=1e-3), inputs[2])
    return y.detach(), *torch.autograd.grad(y, inputs, y.detach())


def assert_right(found, *inputs):
    def norm(x, w, eps):
        return torch.nn.functional.rms_norm(x, w.shape, w, eps)

    for one, wanted in zip(found, step(*(tensor.double() for tensor in inputs), norm, torch.matmul), strict=True):
        torch.testing.assert_close(one.double(), wanted, rtol=0, atol=2e-2 * wanted.abs().max().item())


def inputs(device="cuda", size=256):
    return [t.detach() for t in leaves((size, size), (size,), (size, size), device=device, dtype=torch.bfloat16)]


@pytest.mark.gpu
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("warmed", [True, False])
def test_a_graph_replays_workspaces_and_zero_fills(target, warmed):
    # A schedule of its own makes the first call compile and load.
    schedule = pk.Schedule(warps=4 if warmed else 8)
    norm, product, count = (kernel.using(target=target, schedule=schedule) for kernel in (rmsnorm, matmul, histogram))
    tensors, ids, graph = inputs(), torch.zeros(1000, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    if warmed:
        step(*tensors, norm, product), count(ids, bins=7)
    with torch.cuda.graph(graph):
        found, counts = step(*tensors, norm, product), count(ids, bins=7)
    for _ in range(3):
        tensors[0].normal_(), ids.random_(7)
        graph.replay()
        assert_right(found, *tensors)
        assert counts.tolist() == ids.bincount(minlength=7).tolist()


@pytest.mark.gpu
def test_torch_compiles_own_graphs():
    from torch._dynamo.utils import counters

    function = torch.compile(lambda x, w, b: matmul(rmsnorm(x, w, eps=1e-3), b), fullgraph=True, mode="reduce-overhead")
    tensors, skipped = [tensor.requires_grad_() for tensor in inputs()], counters["inductor"]["cudagraph_skips"]
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        tensors[0].detach().normal_()
        y = function(*tensors)
        assert_right((y.detach(), *torch.autograd.grad(y, tensors, y.detach())), *tensors)
    assert counters["inductor"]["cudagraph_skips"] == skipped


@pytest.mark.gpu
@pytest.mark.parametrize("target", TARGETS)
def test_work_is_queued_on_the_current_stream(target):
    kernels, (x, w, weight) = [kernel.using(target=target) for kernel in (rmsnorm, matmul)], inputs()
    late = torch.zeros_like(x)
    step(late, w, weight, *kernels)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(x)
        assert_right(step(late, w, weight, *kernels), x, w, weight)


@pytest.mark.parametrize("device", DEVICES)
def test_threads_train_side_by_side(device):
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            x, w, weight = inputs(device, 256 if device == "cuda" else 16)
            for turn in range(5):
                assert_right(step(x + seed - turn, w, weight), x + seed - turn, w, weight)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
