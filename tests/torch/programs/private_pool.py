"""Uses a graph's input as torch.compile(mode="reduce-overhead") does.

The input is made in the graph's pool before the capture, and freed. From then on it is reached
through a tensor that owns nothing, while the pool may give its block to another graph's input.
"""

import torch

pool = torch.cuda.graph_pool_handle()
stream = torch.cuda.Stream()


def zeros_in_pool():
    with torch.cuda.stream(stream):
        torch._C._cuda_beginAllocateCurrentThreadToPool(0, pool)
        tensor = torch.zeros(300_000, dtype=torch.int64, device="cuda")
        torch._C._cuda_endAllocateToPool(0, pool)
        torch._C._cuda_releasePool(0, pool)
    stream.synchronize()
    return tensor


first, graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
with torch.cuda.graph(first, pool=pool, stream=stream):
    kept = torch.ones(4, device="cuda")
owner = zeros_in_pool()
storage = torch._C._construct_storage_from_data_pointer(
    owner.data_ptr(), owner.device, owner.nbytes
)
inputs = torch.empty(0, dtype=torch.int64, device="cuda").set_(storage)
with torch.cuda.graph(graph, pool=pool, stream=stream):
    doubled = inputs[:4] * 2
del owner
next_owner = zeros_in_pool()
assert next_owner.data_ptr() == inputs.data_ptr()
graph.replay()
del next_owner
inputs[:4].bitwise_not_()
graph.replay()
print(doubled.tolist())
