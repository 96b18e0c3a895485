"""Writes simulated console logs of known truth: `text, truth = generate(seed)`.

A seed picks a `Style`, whose parts vary independently, as real scripts do. Only combinations
that would leave a careful reader in doubt are ruled out, in `_settle`. To see a log, run
`python -m tests.data_loaders.text.generated_logs SEED`.
"""

import math
import random
import sys
from dataclasses import dataclass, field
from datetime import datetime, timedelta


@dataclass
class Curve:
    """One metric of one split, in one training. Each list has an item for each point."""

    name: str  # loss, lr, or a key of SCORES
    split: str  # train, validation or test
    per: str  # step: several points a round; round: one after each epoch or block of steps
    training: int  # from 0
    rank: int | None  # set where several ranks each print their own values
    values: list = field(default_factory=list)  # as printed, so 85.2% is 85.2; may hold nan
    steps: list = field(default_factory=list)  # as the line prints them, or None
    run_steps: list = field(default_factory=list)  # steps done so far, printed or not
    epochs: list = field(default_factory=list)  # as the line, heading or closing line does, or None
    lines: list = field(default_factory=list)  # from 1, counting line feeds


@dataclass
class Best:
    """The best validation score of all trainings. No other point ties with it."""

    name: str
    value: float
    training: int
    step: int | None  # as printed
    run_step: int
    epoch: int | None
    test: float | None  # that score on the test set in the same round


@dataclass
class Truth:
    """All that a log says. Any other number is no curve, though a line's `time` may be drawn."""

    curves: list
    trainings: int
    best: Best
    final_tests: list  # a {name: value} for each test after a training's end; they are no points
    style: "Style"


# Each score's spellings, and whether higher is better.
SCORES = {
    "accuracy": (("acc", "accuracy", "Acc", "Accuracy"), True),
    "auc": (("auc", "AUC"), True),
    "f1": (("f1", "F1"), True),
    "top1": (("top1", "Acc@1"), True),
    "miou": (("mIoU", "miou"), True),
    "dice": (("dice", "Dice"), True),
    "ndcg@10": (("NDCG@10", "ndcg@10"), True),
    "rmse": (("rmse", "RMSE"), False),
    "wer": (("wer", "WER"), False),
}
_PREFIXES = (
    "",
    "",
    "",
    "{t:%Y-%m-%d %H:%M:%S},{ms:03d} - INFO - ",
    "[{t:%Y-%m-%d %H:%M:%S}] ",
    "{t:%Y-%m-%dT%H:%M:%S}.{ms:03d}Z ",
    "{t:%H:%M:%S} | ",
    "{t:%m/%d/%Y %H:%M:%S} - INFO - __main__ - ",
    "I{t:%m%d %H:%M:%S}.{ms:03d}512 20871 main.py:{source}] ",
    "{t:%Y-%m-%d %H:%M:%S}.{ms:03d} | INFO     | __main__:run:{source} - ",
    "INFO:root:",
    "\x1b[32m[{t:%m/%d %H:%M:%S} engine]: \x1b[0m",
)
_NOISE = (
    "UserWarning: This DataLoader will create 8 worker processes in total.",
    "/opt/env/lib/python3.10/site-packages/torch/amp/autocast_mode.py:250: FutureWarning: old call",
    "Shuffling 12 shards, please wait",
    "Retrying connection to the data server (attempt 2 of 5)",
    "libpng warning: iCCP: known incorrect sRGB profile",
    "",
)
_OPENING = (
    "Using device cuda:0",
    "PyTorch 2.3.1, CUDA 12.1",
    "Loaded 45000 training and 5000 validation examples in 3.2s",
    "Number of parameters: 11.17M",
    "  (fc): Linear(in_features=512, out_features=10, bias=True)",
    "Random seed set to 42",
)
# The values that each part of a style can take. One that is listed twice is twice as likely.
_CHOICES = {
    "prefix": _PREFIXES,
    # steps: train lines, then a line for each split; rounds: only the latter; joint: all splits
    # on one line; table: rows under a header; bar: a tqdm bar carries the training loss.
    "layout": ("steps", "steps", "steps", "steps", "rounds", "joint", "table", "bar"),
    "pair": ("{}: {}", "{}: {}", "{}={}", "{} = {}", "{} {}", "{}:{}", "dict", "json", "sentence"),
    "separator": (", ", ", ", " ", " | ", " - ", "\t", "  ", "; "),
    "border": ("", "|", "+"),
    "split_in": ("key", "key", "line", "line", "heading", "structure"),
    "split_key": ("{split}_{key}", "{split} {key}", "{split}/{key}", "{key}_{split}"),
    "split_tag": ("[{}]", "{}:", "{} |", "{} -", "({})", "{}"),
    "train_word": ("train", "Train", "training", "Training"),
    "validation_word": ("val", "valid", "Val", "validation", "Validation", "dev", "eval"),
    "says_train": (True, False),  # on the lines of steps
    "heading": ("{}", "{}:", "--- {} ---", "===== {} =====", "### {}"),
    "epoch_in": ("line", "line", "line", "heading", "heading", "closing", "nowhere"),
    "closing": ("End of epoch {}", "Epoch {} finished", "Finished epoch {}", "=> epoch {} done"),
    "first_epoch": (0, 1, 1),
    "counter": ("{} {}", "{} {}", "{}: {}", "{}={}", "{} [{}]", "[{} {}]"),
    "epoch_word": ("Epoch", "Epoch", "epoch", "EPOCH"),
    "step_word": ("step", "Step", "iter", "Iter", "iteration", "batch", "Batch"),
    "steps_restart": (True, False),
    "step_on_scores": (True, False),
    "totals": (True, False),
    "counter_format": ("d", "d", "4d", "03d"),
    "loss_word": ("loss", "loss", "Loss"),
    "loss_format": (".4f", ".4f", ".3f", ".6f", "8.4f", ".3e", "+.4f", ".5g"),
    "loss_scale": (1, 1, 1, 4, 0.01),
    "loss_turns_negative": (False,) * 7 + (True,),
    "nan": (False,) * 7 + (True,),
    "percent": (False, False, True),
    "validation_loss": (True, True, False),
    "train_score": (False, False, True),
    "train_mean": (False, False, True),
    "second_score": (False, True),
    "lr": (True, False),
    "time": (False, False, True),
    "test": (False, False, False, True),
    "best_tag": ("", "", "", " [NEW BEST]", " *", " (best)"),
    "recap": (
        "",
        "",
        "Best {split} {key} so far: {best}",
        "Best {key}: {best} (at {at})",
        "{split} {key} improved from {old} to {best}, saving model",
        "New best model with {key} {best}",
    ),
    "checkpoint": ("", "", "Saving checkpoint to out/ckpt_{}.pt", "Saved out/model-{}.pth (45 MB)"),
    "configuration": ("", "namespace", "lines", "dict"),
    "noise": (0, 0, 0.05, 0.2),
    "bars": (False, False, False, True),  # that carry no values
    "rank_tag": ("[rank{}] ", "[Rank {}] ", "rank {} | ", "[GPU{}] "),
    "ranks": (0, 0, 0, 0, 0, 1, 2, 4),  # 0: no tag; 1: only rank 0 prints
    "final_test": (False, False, True),
    "trainings": (1, 1, 1, 1, 1, 2),
}
_IN_BRACES = ("dict", "json")


class Style(dict):
    """One value for each key of _CHOICES, which can be read as an attribute."""

    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


def generate(seed, **fixed):
    """Return a log and its truth. `fixed` pins parts of the style, as in `layout="table"`."""
    rng = random.Random(seed)
    style = Style({name: rng.choice(values) for name, values in _CHOICES.items()})
    style.update(fixed)
    _settle(style)
    return _Script(style, rng).run()


def _settle(style):
    """Change the parts of a style that contradict another, or would allow two readings."""
    if style.layout != "steps":
        style.update(ranks=min(style.ranks, 1), train_mean=False)
    if style.layout == "table":
        style.update(split_in="key", split_key="{split}_{key}", pair="{}: {}")
    if style.layout == "joint" and (style.split_in != "line" or style.pair in _IN_BRACES):
        style.update(split_in="key")
    if style.layout in ("joint", "table") and style.epoch_in == "closing":
        style.update(epoch_in="line")
    if style.layout == "table" and style.epoch_in == "heading":
        style.update(epoch_in="line")
    if style.layout == "rounds" and style.split_in == "structure":
        style.update(split_in="line")
    if style.layout == "bar":
        style.update(steps_restart=True, step_on_scores=False, train_score=False, lr=False)
        style.update(epoch_in="line" if style.epoch_in == "nowhere" else style.epoch_in, bars=False)
    if style.split_in == "structure":
        # An unlabelled line is an evaluation only if it has nothing that the train lines have.
        style.update(validation_loss=False, train_score=False, train_mean=False, test=False)
    if style.epoch_in == "nowhere":
        style.update(steps_restart=False, step_on_scores=True, train_mean=False)
    if style.steps_restart:
        style.update(step_on_scores=False)
    elif style.step_word.lower() == "batch":
        style.update(step_word="step")
    if style.validation_word == "eval" and (style.test or style.final_test):
        style.update(validation_word="val")
    if not style.recap:  # nothing else says which of two scores is the main one
        style.update(second_score=False)
    if style.loss_scale < 1 and style.loss_format.endswith("f"):
        style.update(loss_format=".3e")
    if style.pair == "json":
        style.update(best_tag="")


class _Script:
    """A training script that prints in one style, and notes what it printed."""

    def __init__(self, style, rng):
        self.style, self.rng = style, rng
        self.lines, self.curves, self.final_tests, self.candidates = [], {}, [], []
        self.now = datetime(2024, rng.randint(1, 12), rng.randint(13, 28), rng.randint(0, 23))
        self.scores = rng.sample(sorted(SCORES), 1 + style.second_score)
        if set(self.scores) == {"accuracy", "top1"}:
            self.scores[1] = "f1"
        self.keys = {name: rng.choice(SCORES[name][0]) for name in self.scores}
        self.keys |= {"loss": style.loss_word, "lr": rng.choice(("lr", "LR", "learning_rate"))}
        self.words = {
            "train": style.train_word,
            "validation": style.validation_word,
            "test": "Test" if style.validation_word.istitle() else "test",
        }
        self.rounds = rng.randint(4, 12)
        self.every, self.lines_a_round = rng.choice((1, 10, 25, 100)), rng.randint(3, 6)
        self.steps_a_round = self.every * self.lines_a_round
        self.sign = 1 if SCORES[self.scores[0]][1] else -1
        self.training = self.done = 0
        self.epoch = self.best = None

    def run(self):
        for training in range(self.style.trainings):
            self.training = training
            self.train()
        best = max(self.candidates, key=lambda one: self.sign * one.value)
        curves = list(self.curves.values())
        truth = Truth(curves, self.style.trainings, best, self.final_tests, self.style)
        return "".join(f"{line}\n" for line in self.lines), truth

    def train(self):
        style, rng = self.style, self.rng
        self.done, self.best, self.base_lr = 0, None, 0.001 / (self.training + 1)
        self.nan_round = rng.randrange(1, self.rounds) if style.nan else None
        self.configuration()
        for line in rng.sample(_OPENING, rng.randint(0, 3)):
            self.say(line)
        if style.trainings > 1:
            self.say(f"Starting training run {self.training + 1} of {style.trainings} from scratch")
        for count in range(self.rounds):
            self.round = count
            self.epoch = None if style.epoch_in == "nowhere" else self.round + style.first_epoch
            self.one_round()
        if style.final_test or style.trainings > 1 or rng.random() < 0.5:
            self.say(rng.choice(("Training finished", "Training finished.", "Finished training")))
        if style.final_test:
            self.final_test()

    def one_round(self):
        style = self.style
        if style.epoch_in == "heading":
            self.say(style.heading.format(f"{style.epoch_word} {self.epoch_text()}"))
        self.split_heading("train")
        if style.layout == "steps":
            self.step_lines()
        elif style.layout == "bar":
            self.loss_bar()
        self.done = (self.round + 1) * self.steps_a_round
        if style.bars and style.layout != "table":
            self.bar("", ["", "", ""])
        results = self.results()
        text = results["validation"][self.scores[0]]
        old, value = self.best, _number(text)
        is_best = old is None or self.sign * value > self.sign * _number(old[0])
        step = self.done if style.step_on_scores else None
        if is_best:
            unit = f"step {self.done}" if self.epoch is None else f"epoch {self.epoch}"
            self.best = text, unit
        test = _number(results["test"][self.scores[0]]) if style.test else None
        self.candidates.append(
            Best(self.scores[0], value, self.training, step, self.done, self.epoch, test)
        )
        self.result_lines(results, step, style.best_tag * is_best)
        self.after_results(old, is_best)

    def after_results(self, old, is_best):
        style = self.style
        always = style.recap.startswith("Best")
        if style.recap and (always or (is_best and (old or "{old}" not in style.recap))):
            said = {"best": self.best[0], "at": self.best[1], "old": old and old[0]}
            key = self.keys[self.scores[0]]
            self.say(style.recap.format(split=style.validation_word, key=key, **said))
        if style.checkpoint and self.round % 2:
            self.say(style.checkpoint.format(self.done if self.epoch is None else self.epoch))
        if style.epoch_in == "closing":
            self.say(style.closing.format(self.epoch))

    # The numbers, as the texts that are printed.

    def loss(self, split, may_be_nan=False):
        style = self.style
        if may_be_nan and self.round == self.nan_round:
            return "NaN" if style.pair == "json" else "nan"
        value = 0.3 + 2 * math.exp(-3 * self.progress()) + 0.15 * (split != "train")
        value = value * self.rng.uniform(0.93, 1.07) - style.loss_turns_negative
        spec = style.loss_format.lstrip("+8") if style.pair in _IN_BRACES else style.loss_format
        return format(value * style.loss_scale, spec)

    def score(self, name, split):
        """A score that peaks before the end, and never repeats an earlier validation score."""
        progress = self.progress()
        while True:
            value = 0.85 - 0.6 * (progress - 0.75) ** 2 + self.rng.uniform(-0.02, 0.02)
            value = 0.5 + 0.45 * progress + value / 50 if split == "train" else value
            value = value if SCORES[name][1] else 1 - value
            text = f"{value:.4f}"
            if self.style.percent and name != "rmse":
                bare = self.style.pair in _IN_BRACES or self.style.layout == "table"
                text = f"{100 * value:.2f}" + "%" * (not bare)
            if all(one.value != _number(text) for one in self.candidates):
                return text

    def progress(self):
        return self.done / (self.rounds * self.steps_a_round)

    def train_values(self, may_be_nan):
        values = {"loss": self.loss("train", may_be_nan)}
        if self.style.train_score:
            values[self.scores[0]] = self.score(self.scores[0], "train")
        if self.style.lr:
            values["lr"] = f"{self.base_lr * (1 - 0.9 * self.progress()):.2e}"
        return values

    def results(self):
        """The values of each split that are printed once a round."""
        style, results = self.style, {}
        if style.layout not in ("steps", "bar"):
            results["train"] = self.train_values(may_be_nan=True)
        elif style.train_mean:
            results["train"] = {"loss": self.loss("train", may_be_nan=True)}
        for split in ("validation", "test")[: 1 + style.test]:
            results[split] = {"loss": self.loss(split)} if style.validation_loss else {}
            results[split] |= {name: self.score(name, split) for name in self.scores}
        return results

    # The lines that carry them.

    def step_lines(self):
        style = self.style
        for count in range(1, self.lines_a_round + 1):
            self.done += self.every
            step = count * self.every if style.steps_restart else self.done
            for rank in range(style.ranks) if style.ranks > 1 else [None]:
                values = self.train_values(may_be_nan=count == 2)
                pairs = self.pairs("train", values, style.says_train)
                if style.time:
                    seconds = f"{self.rng.uniform(0.2, 0.4):.2f}"
                    pairs.append(("time", seconds + "s" * (style.pair not in _IN_BRACES)))
                tag = self.tag("train") if style.says_train else ""
                self.say(self.worded(step, [(tag, pairs)]), rank, source=88)
                self.note("train", "step", values, step, rank)
            self.noise()

    def loss_bar(self):
        """A bar that is drawn again and again on one line. Each drawing is a point."""
        losses = []
        for count in range(1, self.lines_a_round + 1):
            self.done += self.every
            losses.append(self.loss("train").strip())
            self.note("train", "step", {"loss": losses[-1]}, count * self.every, lines_on=1)
        title = f"{self.style.epoch_word} {self.epoch_text()}: "
        title = title if self.style.epoch_in == "line" else "Training: "
        self.bar(title, [f", loss={loss}" for loss in losses])

    def result_lines(self, results, step, best_tag):
        style = self.style
        if style.layout == "table":
            self.table_row(results, step, best_tag)
        elif style.layout == "joint":
            groups = [(self.tag(split), self.pairs(split, results[split])) for split in results]
            self.say(self.worded(step, groups) + best_tag, source=131)
        for split, values in results.items():
            if style.layout not in ("table", "joint"):
                pairs = self.pairs(split, values)
                if split != "train":
                    self.split_heading(split)
                elif style.train_mean:
                    gap = " " if " " in pairs[0][0] else "_"
                    pairs = [(f"avg{gap}{key}", text) for key, text in pairs]
                line = self.worded(step, [(self.tag(split), pairs)])
                self.say(line + best_tag * (split == "validation"), source=131)
            self.note(split, "round", values, step)
        if style.layout != "table":
            self.noise()

    def table_row(self, results, step, best_tag):
        style = self.style
        cells = [] if self.epoch is None else [(style.epoch_word, str(self.epoch))]
        cells += [] if step is None else [(style.step_word, str(step))]
        cells += [pair for split in results for pair in self.pairs(split, results[split])]
        widths = [max(len(key), 10) for key, _ in cells]

        def row(texts):
            padded = [text.rjust(width) for text, width in zip(texts, widths, strict=True)]
            return f"| {' | '.join(padded)} |" if style.border else "  ".join(padded)

        if not self.round:
            self.say(row([key for key, _ in cells]))
            rule = row(["-" * width for width in widths])
            self.say(rule.replace(" ", "-").replace("|", "+") if style.border == "+" else rule)
        self.say(row([text for _, text in cells]) + best_tag)

    def final_test(self):
        values = {name: self.score(name, "test") for name in self.scores}
        self.final_tests.append({name: _number(text) for name, text in values.items()})
        if self.rng.random() < 0.5:
            self.say("Loading the best checkpoint")
        if self.style.split_in in ("key", "line") and self.style.layout != "table":
            # Worded as a round's line is, so that only its place tells it from a point.
            group = self.tag("test"), self.pairs("test", values)
            self.say(self.worded(None, [group], counted=False))
        else:
            said = ", ".join(f"{self.keys[name]}: {text}" for name, text in values.items())
            self.say(f"Final test {said}")

    # The wording.

    def pairs(self, split, values, says_split=True):
        style, in_key = self.style, says_split and self.style.split_in == "key"
        return [
            (style.split_key.format(split=self.words[split], key=self.keys[name]), text)
            if in_key and name != "lr"
            else (self.keys[name], text)
            for name, text in values.items()
        ]

    def tag(self, split):
        in_line = self.style.split_in == "line"
        return self.style.split_tag.format(self.words[split]) + " " if in_line else ""

    def split_heading(self, split):
        if self.style.split_in == "heading":
            word = {"train": "Training", "validation": "Validation", "test": "Testing"}[split]
            self.say(self.style.heading.format(word))

    def epoch_text(self):
        return self.counter_text(self.epoch, self.rounds - 1 + self.style.first_epoch)

    def counter_text(self, count, total):
        return format(count, self.style.counter_format) + f"/{total}" * self.style.totals

    def worded(self, step, groups, counted=True):
        """A line of counters, then groups of pairs, each group after its split's tag."""
        style, counters = self.style, []
        if counted and style.epoch_in == "line":
            counters.append((style.epoch_word, self.epoch, self.epoch_text()))
        if step is not None:
            total = self.steps_a_round * (1 if style.steps_restart else self.rounds)
            counters.append((style.step_word, step, self.counter_text(step, total)))
        if style.pair in _IN_BRACES:
            ((tag, _), *_), quote = groups, "'" if style.pair == "dict" else '"'
            items = [(word.lower(), count) for word, count, _ in counters]
            items += [pair for _, pairs in groups for pair in pairs]
            return tag + "{" + ", ".join(f"{quote}{k}{quote}: {v}" for k, v in items) + "}"
        if style.pair == "sentence":
            place = ", ".join(f"{word.lower()} {text}" for word, _, text in counters)
            said = "; ".join(
                tag + " and ".join(f"the {key} is {text}" for key, text in pairs)
                for tag, pairs in groups
            )
            return f"At {place}, {said}." if place else f"{said[0].upper()}{said[1:]}."
        parts = [style.counter.format(word, text) for word, _, text in counters]
        for tag, pairs in groups:
            parts.append(tag + style.separator.join(style.pair.format(*pair) for pair in pairs))
        return style.separator.join(parts)

    # All else that is printed.

    def configuration(self):
        settings = {"batch_size": 64, "lr": self.base_lr, "weight_decay": 0.0005, "dropout": 0.1}
        settings |= {"loss": "ce", "val_fraction": 0.1, "seed": 42 + self.training}
        if self.style.epoch_in == "nowhere":
            settings["max_steps"] = self.rounds * self.steps_a_round
        else:
            settings["epochs"] = self.rounds
        if self.style.configuration == "namespace":
            self.say(f"Namespace({', '.join(f'{k}={v!r}' for k, v in settings.items())})")
        elif self.style.configuration == "dict":
            self.say(f"Config: {settings}")
        elif self.style.configuration == "lines":
            self.say("Configuration:")
            for key, value in settings.items():
                self.say(f"  {key}: {value}")

    def noise(self):
        if self.rng.random() < self.style.noise:
            self.lines.append(self.rng.choice(_NOISE))

    def bar(self, title, postfixes):
        total, states = self.steps_a_round, []
        for count, postfix in enumerate(["", *postfixes]):
            done = total * count // len(postfixes)
            times = f"00:{2 * count:02d}<00:{2 * (len(postfixes) - count):02d}"
            rate = f"{total / len(postfixes) / 2:.2f}it/s"
            drawn = f"{100 * done // total:3d}%|{'█' * (10 * done // total):10}| {done}/{total}"
            states.append(f"\r{title}{drawn} [{f'{times}, {rate}' if count else '00:00<?, ?it/s'}")
            states.append(f"{postfix}]")
        self.now += timedelta(seconds=2 * len(postfixes))
        self.lines.append("".join(states))

    def say(self, text, rank=None, source=57):
        self.now += timedelta(milliseconds=self.rng.randint(900, 4000))
        ms = self.now.microsecond // 1000
        prefix = self.style.prefix.format(t=self.now, ms=ms, source=source)
        tag = self.style.rank_tag.format(rank or 0) if self.style.ranks else ""
        self.lines.append(prefix + tag + text)

    def note(self, split, per, values, step, rank=None, lines_on=0):
        """Add to the truth the values of the last line printed, or of one `lines_on` after it."""
        for name, text in values.items():
            key = name, split, per, self.training, rank
            curve = self.curves.setdefault(key, Curve(*key))
            curve.values.append(_number(text))
            curve.steps.append(step)
            curve.run_steps.append(self.done)
            curve.epochs.append(self.epoch)
            curve.lines.append(len(self.lines) + lines_on)


def _number(text):
    return float(text.rstrip("%"))


if __name__ == "__main__":
    print(generate(int(sys.argv[1]))[0], end="")
