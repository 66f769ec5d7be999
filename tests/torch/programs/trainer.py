"""Fine-tunes a tiny BERT with transformers' Trainer, while a second thread launches too.

The argument is the label of one sample. The model has 3 classes.
"""

import sys
import threading

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


def keep_busy(stop):
    with torch.cuda.stream(torch.cuda.Stream()):
        while not stop.wait(0.001):
            try:
                (torch.ones(100).pin_memory().cuda(non_blocking=True) * 2).sum().item()
            except RuntimeError:
                return


def main():
    torch.manual_seed(0)
    samples = [{"input_ids": torch.randint(50, (8,)), "labels": i % 3} for i in range(24)]
    samples[17]["labels"] = int(sys.argv[1])
    config = BertConfig(
        vocab_size=50,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=8,
        num_labels=3,
    )
    settings = TrainingArguments(
        output_dir="output",
        per_device_train_batch_size=4,
        num_train_epochs=1,
        dataloader_num_workers=2,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(BertForSequenceClassification(config), settings, train_dataset=samples)
    stop = threading.Event()
    other = threading.Thread(target=keep_busy, args=(stop,))
    other.start()
    try:
        print("steps", trainer.train().global_step)
    finally:
        stop.set()
        other.join()


if __name__ == "__main__":
    main()
