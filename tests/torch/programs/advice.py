"""Defects in PyTorch programs that invite a wrong verdict, or advice that would fail again."""

import gc

import torch
import torch.nn.functional as F
from harness import main, scenario

NAN = float("nan")


def on_device(values):
    return torch.tensor(values).cuda()


def loss_of(values, classes=2):
    labels = on_device(values)
    F.cross_entropy(torch.zeros(len(values), classes).cuda(), labels)


@scenario
def rising_labels():
    loss_of([0, 2, 9, 5])


@scenario
def labels_on_both_sides():
    loss_of([-1, 0, 6])


@scenario
def one_marker():
    loss_of([-1, 0, -1])


@scenario
def a_second_marker():
    loss_of([-1, 0, -100])


@scenario
def garbage_label():
    loss_of([3, 1 << 50])


@scenario
def too_many_positions():
    positions = torch.nn.Embedding(16, 4).cuda()
    positions(torch.arange(40).cuda())


@scenario
def classes_come_last():
    logits = torch.zeros(2, 6, 50).cuda()
    labels = torch.full((2, 50), 20).cuda()
    F.cross_entropy(logits, labels)


@scenario
def logits_and_a_nan():
    scores = on_device([NAN, 3.0, -2.0])
    F.binary_cross_entropy(scores, torch.zeros(3).cuda())


@scenario
def probability():
    keep = on_device([0.2, 1.5, 0.1])
    torch.bernoulli(keep)


@scenario
def probability_in_a_column():
    keep = on_device([[7.0, 0.5], [7.0, -0.5]])
    torch.bernoulli(keep[:, 1])


@scenario
def view():
    batch = on_device([0] * 101 + [7] + [0] * 898)[100:104]
    F.cross_entropy(torch.zeros(4, 2).cuda(), batch)


@scenario
def frozen_collector():
    table = torch.nn.Embedding(4, 2).cuda()
    ids = on_device([1, 9])
    gc.freeze()
    frozen = gc.get_freeze_count()
    try:
        table(ids).sum().item()
    finally:
        print("still frozen:", gc.get_freeze_count() > frozen // 2)


def replay_on_a_freed_workspace(step):
    graphs = []
    inputs = torch.ones(64, device="cuda")
    for size in (32 << 20, (32 << 20) + 256):
        workspace = torch.empty(size, device="cuda")
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            torch.mul(inputs, 2, out=workspace[: 64 * step : step])
    graphs[0].replay()


@scenario(options="replay=off")
def freed_workspace():
    replay_on_a_freed_workspace(1)


@scenario(options="replay=off")
def freed_strided_workspace():
    replay_on_a_freed_workspace(2)


@scenario(options="replay=off:mode=async")
def freed_workspace_unwaited():
    replay_on_a_freed_workspace(1)


if __name__ == "__main__":
    main()
