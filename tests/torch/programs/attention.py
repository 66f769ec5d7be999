"""PyTorch's fused attention kernels, forward and backward, against its own results on the CPU."""

import sys

import torch

KERNELS = {
    "flash": lambda *inputs: torch.ops.aten._scaled_dot_product_flash_attention(*inputs, 0.0, True),
    "efficient": lambda *inputs: torch.ops.aten._scaled_dot_product_efficient_attention(
        *inputs, None, True, 0.0, True
    ),
}

torch.manual_seed(0)
*inputs, weights = (torch.randn(1, 2, 70, 64).half() for _ in range(4))  # 70 fills no tile.
on_host = [one.float().requires_grad_() for one in inputs]
on_device = [one.cuda().requires_grad_() for one in inputs]
wanted = torch.nn.functional.scaled_dot_product_attention(*on_host, is_causal=True)
found = KERNELS[sys.argv[1]](*on_device)[0]
wanted.backward(weights.float())
found.backward(weights.cuda())
torch.testing.assert_close(
    [one.cpu().float() for one in (found, *(one.grad for one in on_device))],
    [wanted, *(one.grad for one in on_host)],
    atol=0.01,
    rtol=0,
)
