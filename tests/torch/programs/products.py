"""Scenarios for the check of cuBLAS's operands."""

import ctypes
from collections.abc import Iterator

import torch
from harness import main, scenario


def products(device: str, dtype: torch.dtype) -> Iterator[tuple]:
    """Functions with their arguments. Each view reaches the last element of its storage."""
    generator = torch.Generator().manual_seed(1)

    def new(*shape: int) -> torch.Tensor:
        return torch.randint(-2, 3, shape, generator=generator).to(dtype).to(device)

    def views(*shape: int) -> Iterator[torch.Tensor]:
        *batch, rows, columns = shape
        yield new(*shape)
        yield new(*batch, columns, rows).mT
        yield new(*batch, rows + 2, columns + 3)[..., 2:, 3:]
        yield new(*batch, columns + 1, rows + 5)[..., 1:, 5:].mT
        yield new(*batch, 2 * rows - 1, columns)[..., ::2, :]
        yield new(*batch, 1, columns).expand(shape)
        if batch:
            yield new(rows, columns).expand(shape)
            yield new(rows, *batch, columns).transpose(0, 1)

    for m, k, n in (3, 4, 5), (1, 4, 5), (3, 1, 1):
        for batch in (), (2,):
            lefts, rights = list(views(*batch, m, k)), list(views(*batch, k, n))
            for left, right in zip(lefts * 2, rights + rights[::-1]):
                yield torch.matmul, left, right
    for result in list(views(3, 5))[:5]:
        yield torch.Tensor.addmm_, result, new(3, 4), new(4, 5)
    yield torch.matmul, new(2, 1, 3, 4), new(3, 4, 5)
    yield torch.matmul, new(3, 0), new(0, 5)
    yield torch.baddbmm, new(5), new(2, 3, 4), new(1, 4, 5).expand(2, 4, 5)
    yield lambda *all: torch.addmm(*all, beta=0, alpha=0), new(1), new(3, 4), new(4, 5)
    for weight in views(5, 4):
        yield torch.nn.functional.linear, new(2, 3, 4), weight, new(7)[2:]


def compare_with_the_host(*dtypes: torch.dtype) -> None:
    for dtype in dtypes:
        pairs = zip(products("cuda", dtype), products("cpu", dtype))
        for (function, *on_device), (_, *on_host) in pairs:
            assert torch.equal(function(*on_device).cpu(), function(*on_host))


@scenario
def views():
    compare_with_the_host(torch.float32, torch.bfloat16, torch.complex64)


@scenario(DISABLE_ADDMM_CUDA_LT="0", TORCH_BLAS_PREFER_CUBLASLT="1")
def views_through_cublaslt():
    torch.backends.cuda.preferred_blas_library("cublaslt")
    compare_with_the_host(torch.float32, torch.float16)


@scenario(options="mode=async", PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
def views_in_expandable_segments():
    compare_with_the_host(torch.float64)
    # Its rows lie in several mappings.
    wide = torch.empty(3, 6_000_000, device="cuda")[:, -4:]
    wide @ wide.T


def multiply(a: int, c: int, n: int) -> None:
    """As an extension does it: C = A A, for matrices of n by n."""
    one, handle = ctypes.byref(ctypes.c_float(1)), torch.cuda.current_blas_handle()
    handle, a, c = (ctypes.c_void_p(address) for address in (handle, a, c))
    everything = ctypes.CDLL(None)
    is_global = hasattr(everything, "cublasSgemm_v2")
    library = everything if is_global else ctypes.CDLL(torch._C.__file__)
    library.cublasSgemm_v2(handle, 0, 0, n, n, n, one, a, n, a, n, one, c, n)


@scenario
def past_a_tensor():
    weights, result = torch.ones(4, 4).cuda(), torch.ones(3, 4).cuda()
    multiply(weights.data_ptr(), result.data_ptr(), 4)


@scenario
def freed_tensor():
    result = torch.ones(4, 4).cuda()
    torch.cuda.current_blas_handle()
    multiply(torch.ones(4, 4).cuda().data_ptr(), result.data_ptr(), 4)


def shrunken() -> torch.Tensor:
    weights = torch.ones(4, 4).cuda()
    weights.untyped_storage().resize_(48)
    return weights


@scenario
def shrunken_storage():
    weights = shrunken()
    torch.ones(4, 4).cuda() @ weights


@scenario(DISABLE_ADDMM_CUDA_LT="0")
def shrunken_storage_through_cublaslt():
    torch.backends.cuda.preferred_blas_library("cublaslt")
    torch.ones(4, 4).cuda() @ shrunken()


@scenario
def far_past_its_storage():
    weights = torch.empty(4, 1 << 24, device="cuda")[:, :4]
    weights.untyped_storage().resize_(64)
    torch.cuda.empty_cache()
    torch.ones(4, 4).cuda() @ weights


if __name__ == "__main__":
    main()
