"""Prints the seconds that `import torch` takes, and those from a wild index to its error.

Only a replay explains this fault. The verdict is printed before the error reaches the program.
"""

import importlib
import time

start = time.perf_counter()
torch = importlib.import_module("torch")
import_seconds = time.perf_counter() - start

log_probs = torch.randn(6, 2, 5).log_softmax(2).cuda()
targets = torch.tensor([[1, 2, 3], [1, 90_000_000, 2]]).cuda()
start = time.perf_counter()
try:
    torch.nn.functional.ctc_loss(log_probs, targets, (6, 6), (3, 3)).item()
except RuntimeError:
    print(import_seconds, time.perf_counter() - start)
