"""Faults that only a replay explains, since no table of cudaguard's knows their kernels."""

import sys

import torch


def alignment_target():
    log_probs = torch.randn(6, 2, 5).log_softmax(2).cuda()
    targets = torch.tensor([[1, 2, 3], [1, 90_000_000, 2]]).cuda()
    torch.nn.functional.ctc_loss(log_probs, targets, (6, 6), (3, 3)).item()


def take():
    x, index = torch.randn(4, 5).cuda(), torch.tensor([0, 25]).cuda()
    x.take(index).tolist()


globals()[sys.argv[1]]()
