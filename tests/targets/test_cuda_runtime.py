"""Calls on torch's GPU tensors: streams, threads, graphs and very large tensors."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from portkit.library import matmul, softmax, swiglu

pytestmark = [pytest.mark.gpu, pytest.mark.needs("cuda")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_runs_in_order_on_the_current_stream(torch):
    x = torch.zeros(64, 512, device="cuda")
    softmax(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x[:, 0] = 1000
        assert softmax(x)[:, 0].tolist() == [1.0] * 64


def test_threads_do_not_mix_up_their_arguments(torch):
    ones = torch.ones(256, 256, device="cuda", dtype=torch.bfloat16)
    inputs = [ones * number for number in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda a: matmul(a, ones), inputs))
    assert [result.unique().item() for result in results] == [256 * number for number in range(64)]


def test_a_captured_call_with_workspaces_replays(torch):
    a, b = (torch.ones(1025, 1025, device="cuda", dtype=torch.float16) for _ in range(2))
    matmul(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = matmul(a, b)
    a *= 0.5
    graph.replay()
    assert out.unique().item() == 512.5


@pytest.mark.parametrize("target", ["cuda", "triton"])
def test_more_than_two_billion_elements(torch, target):
    gate = torch.full((1 << 16, (1 << 15) + 8), 32.0, device="cuda", dtype=torch.float16)
    gate[-1, -1] = 64
    out = swiglu.using(target=target)(gate, gate)
    assert (out.amin().item(), out[:-1].amax().item(), out[-1, -1].item()) == (1024, 1024, 4096)
