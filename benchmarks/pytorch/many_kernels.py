"""Runs some hundred different kernels of PyTorch on small tensors, for compare_front_ends."""

import torch
from torch.nn import functional

torch.manual_seed(0)


def elementwise(x: torch.Tensor, y: torch.Tensor) -> None:
    _ = x + y, x * y, x.t() - y.t().contiguous(), x > y, x.abs(), x.clamp(1, 5), x / 3
    _ = torch.where(x > 2, x, y), x.div(y + 1, rounding_mode="floor"), x % (y + 1), x.maximum(y)
    _ = x.float(), x.long(), x[::2, 1:].clone()


def reductions(x: torch.Tensor) -> None:
    _ = x.sum(), x.sum(0), x.amax(1), x.argmin(0), x.cumsum(0), x.cumsum(1), x.cummax(1)
    _ = x.sort(1), x.topk(3), x.flatten().sort(), x.median(1), x.nonzero(), x.mode(1)


def indexing(x: torch.Tensor, rows: torch.Tensor) -> None:
    grid = rows[:, None].expand(-1, x.shape[1]).contiguous()
    picked = x[rows]
    _ = x.index_select(0, rows), x.index_select(1, rows), x.gather(0, grid), x.take(rows)
    _ = x.scatter(0, grid, picked), x.scatter_add(0, grid, picked), x.index_add(0, rows, picked)
    _ = x.index_put((rows,), picked, accumulate=True), x.index_fill(0, rows, 1), x[x > 3]
    _ = x.flip(0), x.roll(3, 1), x.tril(), torch.cat([x, x], 1), x.repeat_interleave(2, 0)
    _ = torch.searchsorted(x.sort(1).values, x), x.masked_fill(x > 1, 0), x.unique()


def layers(x: torch.Tensor, labels: torch.Tensor) -> None:
    x = x.clone().requires_grad_()
    image = x.view(2, 2, 6, 10)
    outputs = [
        functional.cross_entropy(x, labels),
        functional.multi_margin_loss(x, labels),
        functional.layer_norm(x, [20]),
        functional.group_norm(image, 2),
        functional.embedding(labels, x),
        functional.embedding_bag(labels.view(3, 4), x),
        functional.max_pool2d(image, 2),
        functional.avg_pool2d(image, 3, 2, 1),
        functional.adaptive_avg_pool2d(image, 4),
        functional.interpolate(image, scale_factor=1.7),
        functional.interpolate(image, scale_factor=1.5, mode="bilinear"),
        functional.grid_sample(image, image.permute(0, 2, 3, 1) / 5 - 1, align_corners=False),
        functional.pad(image, [2, 2, 1, 1], mode="reflect"),
        functional.unfold(image, 2),
        functional.gelu(x).softmax(0),
        functional.ctc_loss(x.view(6, 2, 20), labels[:4].view(2, 2) + 1, (6, 6), (2, 2)),
    ]
    torch.stack([output.sum() for output in outputs]).sum().backward()


def main() -> None:
    rows = torch.randperm(12)[:7].cuda()
    kinds = [torch.float, torch.double, torch.half, torch.bfloat16, torch.int, torch.long]
    for kind in [*kinds, torch.uint8]:
        x, y = ((torch.rand(12, 20) * 9).to(kind).cuda() for _ in range(2))
        elementwise(x, y)
        if kind in (torch.float, torch.half, torch.long):
            reductions(x)
            indexing(x, rows)
    layers((torch.rand(12, 20) * 9).cuda(), torch.randperm(12).cuda())
    torch.cuda.synchronize()


main()
