"""Each scenario breaks one of PyTorch's assertions. Its docstring starts the right summary.

The bad values come from the CPU, so that they are there even where kernels are skipped.
"""

import torch
import torch.nn.functional as F
from harness import main, scenario

NAN, INF = float("nan"), float("inf")
second_launch = scenario(sim="fail_at=2")


def on_device(values, dtype=None):
    return torch.tensor(values, dtype=dtype).cuda()


def scores(*shape):
    return torch.zeros(*shape).cuda().requires_grad_()


def zeros_with(shape, where, value, dtype=torch.int64):
    tensor = torch.zeros(shape, dtype=dtype)
    tensor[where] = value
    return tensor.cuda()


def overwrite(tensor, value):
    tensor.data.copy_(torch.full(tensor.shape, value))


@scenario
def label():
    """labels[2] = 3, but the logits, of shape [5, 3], have 3 classes: valid labels are 0 to 2. 2
    of the 5 labels"""
    labels = on_device([0, -100, 3, 2, 7])
    F.cross_entropy(scores(5, 3), labels)


@scenario
def label_with_another_ignored():
    """labels[1] = -100, but the logits, of shape [3, 3], have 3 classes"""
    labels = on_device([9, -100, 1])
    F.cross_entropy(scores(3, 3), labels, ignore_index=9)


@scenario
def label_alone():
    """labels = 4, but the logits, of shape [4], have 4 classes"""
    labels = on_device(4)
    F.cross_entropy(scores(4), labels)


@scenario
def label_unreduced():
    """labels[1] = -1, but the logits, of shape [2, 3], have 3 classes"""
    labels = on_device([0, -1])
    F.cross_entropy(scores(2, 3), labels, reduction="none")


@scenario
def label_in_bytes():
    """labels[1] = 200, but the logits, of shape [2, 3], have 3 classes"""
    labels = on_device([0, 200], torch.uint8)
    F.nll_loss(scores(2, 3).half(), labels)


@scenario
def label_flattened():
    """labels[1, 0] = 5, but the logits, of shape [4, 5], have 5 classes"""
    labels = on_device([[0, 1], [5, 2]])
    F.cross_entropy(scores(4, 5), labels.view(-1))


@scenario
def label_in_a_slice():
    """labels[3] = 8, but the logits, of shape [2, 2], have 2 classes: valid labels are 0 to 1$"""
    labels = on_device([7, 7, 1, 8, 7])
    F.cross_entropy(scores(2, 2), labels[2:4])


@second_launch
def label_in_backward():
    """labels[0] = 6, but the logits, of shape [2, 3], have 3 classes"""
    labels = on_device([0, 1])
    loss = F.cross_entropy(scores(2, 3), labels)
    overwrite(labels, 6)
    loss.backward()


@second_launch
def label_alone_in_backward():
    """labels = 6, but the logits, of shape [3], have 3 classes"""
    labels = on_device(0)
    loss = F.cross_entropy(scores(3), labels)
    overwrite(labels, 6)
    loss.backward()


@second_launch
def label_unreduced_in_backward():
    """labels[0] = 6, but the logits, of shape [2, 3], have 3 classes"""
    labels = on_device([0, 1])
    loss = F.cross_entropy(scores(2, 3), labels, reduction="none").sum()
    overwrite(labels, 6)
    loss.backward()


@scenario
def pixel():
    """mask[1, 2, 3] = 255, but the logits, of shape [2, 4, 5, 6], have 4 classes in dimension 1:
    valid labels are 0 to 3$"""
    mask = zeros_with((2, 5, 6), (1, 2, 3), 255)
    F.cross_entropy(scores(2, 4, 5, 6), mask)


@scenario
def pixel_among_ignored():
    """mask[0, 1, 0] = 4, but the logits, of shape [1, 4, 2, 2], have 4 classes in dimension 1:
    valid labels are 0 to 3$"""
    mask = on_device([[[255, 255], [4, 3]]])
    F.cross_entropy(scores(1, 4, 2, 2), mask, ignore_index=255)


@scenario
def pixel_unreduced():
    """mask[1, 2, 3] = 9, but the logits, of shape [2, 4, 5, 6], have 4 classes in dimension 1"""
    mask = zeros_with((2, 5, 6), (1, 2, 3), 9)
    F.cross_entropy(scores(2, 4, 5, 6), mask, reduction="none")


@scenario
def pixel_in_ten_megabytes():
    """mask[1, 799, 798] = 2, but the logits, of shape [2, 2, 800, 800], have 2 classes in
    dimension 1: valid labels are 0 to 1$"""
    mask = zeros_with((2, 800, 800), (1, 799, 798), 2)
    F.nll_loss(scores(2, 2, 800, 800), mask)


@second_launch
def pixel_in_backward():
    """mask[0, 0, 0] = 4, but the logits, of shape [2, 4, 2, 3], have 4 classes in dimension 1:
    valid labels are 0 to 3. 12 of the 12"""
    mask = torch.zeros(2, 2, 3, dtype=torch.int64).cuda()
    loss = F.cross_entropy(scores(2, 4, 2, 3), mask)
    overwrite(mask, 4)
    loss.backward()


@second_launch
def pixel_unreduced_in_backward():
    """mask[0, 0, 0] = 4, but the logits, of shape [2, 4, 2, 3], have 4 classes in dimension 1"""
    mask = torch.zeros(2, 2, 3, dtype=torch.int64).cuda()
    loss = F.cross_entropy(scores(2, 4, 2, 3), mask, reduction="none").sum()
    overwrite(mask, 4)
    loss.backward()


@scenario
def embedding_of_few():
    """ids[1] = 10, but words.weight has 10 rows: valid indices are 0 to 9"""
    words, ids = torch.nn.Embedding(10, 3).cuda(), on_device([9, 10])
    words(ids)


@scenario
def embedding_of_many():
    """ids[2, 5] = -1, but words.weight has 10 rows: valid indices are 0 to 9"""
    words, ids = torch.nn.Embedding(10, 8).cuda(), zeros_with((4, 9), (2, 5), -1)
    words(ids)


@scenario
def embedding_of_odd_width():
    """ids[30] = 12, but words.weight has 10 rows"""
    words, ids = torch.nn.Embedding(10, 3).cuda(), zeros_with(40, 30, 12, torch.int32)
    words(ids)


@scenario
def bag():
    """ids[2] = 10, but words.weight has 10 rows"""
    words, ids = torch.nn.EmbeddingBag(10, 4).cuda(), on_device([1, 2, 10, 3])
    words(ids, on_device([0, 2]))


@scenario
def bag_of_maxima():
    """ids[1, 0] = -2, but words.weight has 10 rows"""
    words, ids = torch.nn.EmbeddingBag(10, 4, mode="max").cuda(), on_device([[1, 2], [-2, 3]])
    words(ids)


@scenario
def select_columns():
    """index[1] = 5, but the indexed dimension of table has size 5: valid indices are 0 to 4"""
    table, index = scores(7, 5), on_device([4, 5])
    table.index_select(1, index)


@scenario
def select_by_a_column():
    """pairs[2, 1] = 7, but the indexed dimension of table has size 7: valid indices are 0 to 6$"""
    table, pairs = scores(7, 5), on_device([[100, 0], [101, 6], [102, 7]])
    table.index_select(0, pairs[:, 1])


@scenario
def select_many():
    """index[33] = 5, but the indexed dimension of table has size 5"""
    table, index = scores(7, 5), zeros_with(40, 33, 5)
    table.index_select(1, index)


@scenario
def add_few():
    """index[0] = 3, but the indexed dimension of table has size 3"""
    table, index = scores(3, 5).detach(), on_device([3, 0])
    table.index_add_(0, index, scores(2, 5))


@scenario
def add_many():
    """index[39] = 3, but the indexed dimension of table has size 3"""
    table, index = scores(3, 5).detach(), zeros_with(40, 39, 3)
    table.index_add_(0, index, scores(40, 5))


@scenario
def indexing():
    """index[2] = -6, but the indexed dimension of table has size 5: valid indices are -5 to 4$"""
    table, index = scores(5, 3), on_device([-1, -5, -6])
    table[index]


@scenario
def indexing_wide_rows():
    """index[1] = 5, but the indexed dimension of table has size 5: valid indices are -5 to 4$"""
    table, index = scores(5, 64), on_device([-5, 5])
    table[index]


@scenario
def indexing_by_two():
    """columns[1] = 3, but the indexed dimension of table has size 3: valid indices are -3 to 2$"""
    table, rows, columns = scores(5, 3), on_device([4, 3]), on_device([-3, 3])
    table[rows, columns]


@scenario
def put():
    """index[1] = 4, but the indexed dimension of table has size 4: valid indices are -4 to 3$"""
    table, index = scores(2, 4).detach(), on_device([-4, 4])
    table[:, index] = scores(2, 2)


@scenario
def put_accumulating():
    """index[2] = 4, but the indexed dimension of the tensor has size 4: valid indices are -4 to"""
    table, index = scores(4).detach(), on_device([-1, 0, 4])
    table.index_put_((index,), scores(3), accumulate=True)


@second_launch
def put_accumulating_below():
    """index[1] = -5, but the indexed dimension of the tensor has size 4"""
    table, index = scores(4).detach(), on_device([-4, -5, 3])
    table.index_put_((index,), scores(3), accumulate=True)


@scenario
def fill_rows():
    """index[1] = 4, but the indexed dimension of table has size 4: valid indices are -4 to 3$"""
    table, index = scores(4, 2).detach(), on_device([-4, 4])
    table.index_fill_(0, index, 1)


@scenario
def copy_rows():
    """index[0] = -1, but the indexed dimension of table has size 4: valid indices are 0 to 3$"""
    table, index = scores(4, 2).detach(), on_device([-1, 3])
    table.index_copy_(0, index, scores(2, 2))


@scenario
def gather():
    """index[1, 0] = -1, but the indexed dimension of table has size 6: valid indices are 0 to 5$"""
    table, index = scores(2, 6), on_device([[5, 0], [-1, 2]])
    table.gather(1, index)


@scenario
def gather_by_an_expanded_view():
    """pairs[1, 0] = 3, but the indexed dimension of table has size 3: valid indices are 0 to 2$"""
    table, pairs = scores(3, 5), on_device([[2, 50], [3, 60]])
    table.gather(0, pairs[:, :1].expand(2, 5))


@scenario
def gather_by_a_transposed_view():
    """index[0, 2] = 9, but the indexed dimension of table has size 6"""
    table, index = scores(3, 6), on_device([[0, 1, 9], [3, 4, 5]])
    table.gather(1, index.t())


@scenario
def scatter():
    """index[0, 1] = 6, but the indexed dimension of table has size 6"""
    table, index = scores(2, 6).detach(), on_device([[5, 6], [0, 2]])
    table.scatter_(1, index, scores(2, 2))


@scenario
def scatter_sums():
    """index[2] = 4, but the indexed dimension of table has size 4: valid indices are 0 to 3$"""
    table, index = scores(4, 64).detach(), on_device([0, 3, 4])
    table.scatter_add_(0, index[:, None].expand(3, 64), scores(3, 64))


@scenario
def one_hot():
    """labels[1] = 3, but the indexed dimension of the tensor has size 3"""
    labels = on_device([2, 3])
    F.one_hot(labels, 3)


@scenario
def binary_input():
    """logits[1] = 1.5, but binary cross entropy takes probabilities from 0 to 1. 2 of the 4"""
    logits = on_device([0, 1.5, 1, -0.25])
    F.binary_cross_entropy(logits, scores(4).detach())


@scenario
def binary_target():
    """signs[0] = -1, but binary cross entropy takes targets from 0 to 1"""
    signs = on_device([-1, 1], torch.float64)
    F.binary_cross_entropy(on_device([0.5, 0.5], torch.float64), signs)


@scenario
def binary_input_in_half():
    """p[1] = inf, but binary cross entropy takes probabilities"""
    p = on_device([0.5, INF], torch.float16)
    F.binary_cross_entropy(p, on_device([0, 1], torch.float16))


@scenario
def binary_input_in_a_column():
    """p[2, 1] = nan, but binary cross entropy takes probabilities from 0 to 1$"""
    p = on_device([[7, 0.5], [8, 0.5], [9, NAN]])
    F.binary_cross_entropy(p[:, 1], on_device([0.0, 1, 1]))


@scenario
def weight_is_nan():
    """p[1, 2] = nan, but multinomial takes weights that are finite and not negative$"""
    p = on_device([[1, 2, 3], [0, 1, NAN]])
    torch.multinomial(p, 1)


@scenario
def weight_is_negative_in_a_large_vocabulary():
    """p[1, 99999] = -0.5, but multinomial takes weights"""
    p = zeros_with((2, 100_000), (1, 99_999), -0.5, torch.bfloat16)
    torch.multinomial(p, 1)


@second_launch
def weights_are_zero():
    """p[1, 0] = 0, and so is the rest of its row"""
    p = on_device([[1.0, 0, 0], [0, 0, 0], [0, 0, 1]])
    torch.multinomial(p, 1)


@scenario
def weight_is_negative_with_replacement():
    """element 4 of the weights is -1, but multinomial takes weights"""
    torch.multinomial(on_device([[1.0, 2, 3], [1, -1, 4]]), 5, replacement=True)


@scenario
def weight_is_nan_with_replacement():
    """element 1 of the weights is nan, but multinomial takes weights"""
    torch.multinomial(on_device([1, NAN, 3]), 5, replacement=True)


if __name__ == "__main__":
    main()
