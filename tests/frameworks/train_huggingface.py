"""Trains a tiny BERT from random weights, and saves what the Trainer itself logged."""

import json
import time
from pathlib import Path

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import wattline

torch.manual_seed(0)
examples = [{"input_ids": torch.randint(50, [8]), "labels": n % 2} for n in range(16)]
config = BertConfig(
    vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
)
model = BertForSequenceClassification(config)
passes = []


def note_pass(module, inputs):
    # Long beside the runtime's rounding, so that a phase which misses a batch is found out.
    time.sleep(0.05)
    passes.append([time.time(), "train" if module.training else "eval"])


model.register_forward_pre_hook(note_pass)
arguments = TrainingArguments(
    "checkpoints",
    max_steps=6,
    per_device_train_batch_size=4,
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=3,
    eval_on_start=True,
    save_strategy="no",
    report_to=[],
    use_cpu=True,
)
callbacks = [wattline.HuggingFaceCallback()]
trainer = Trainer(
    model, arguments, train_dataset=examples, eval_dataset=examples, callbacks=callbacks
)
trainer.train()
trainer.evaluate({"one": examples, "two": examples})
trainer.predict(examples)
for prefix in "test", "probe", "train":
    trainer.evaluate(metric_key_prefix=prefix)
trainer.predict(examples, metric_key_prefix="predict")
Path("truth.json").write_text(json.dumps({"passes": passes, "log": trainer.state.log_history}))
