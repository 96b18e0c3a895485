"""Two unrelated sweeps with figures that can be worked out by hand. All is simulated."""

from dataclasses import dataclass
from itertools import product

START_S = 1_772_539_200  # noon UTC on 3 March 2026, so the same date in nearly every zone
DAY_S, STEPS = 86_400, 40


@dataclass(frozen=True)
class Trial:
    model: str
    seed: int
    score: str = "accuracy"
    best: float = 0.8
    power_w: float = 100
    start_s: int = START_S

    @property
    def name(self):
        return f"{self.model}/seed{self.seed}"

    @property
    def energy_j(self):
        return self.power_w * STEPS

    def files(self, first=0, last=STEPS):
        """One reading and one step a second. `first` and `last` cut out an attempt."""
        steps = range(first, last + 1)
        gpu = [f"{self.start_s + step},{self.power_w}" for step in steps]
        rows = [
            f"{self.start_s + step},{step},{2 / (step + 1):.4f},{self.best * step / STEPS:.6f}"
            for step in steps
        ]
        return {
            "config.json": f'{{"model": "{self.model}", "lr": 0.1, "seed": {self.seed}}}',
            "gpu.csv": "\n".join(["timestamp,power_w", *gpu, ""]),
            "metrics.csv": "\n".join([f"timestamp,step,train_loss,val_{self.score}", *rows, ""]),
        }


def trials(models, score, seeds, start_s=START_S):
    """`models` has each one's best score and power at seed 0."""
    return [
        Trial(model, seed, score, best + seed / 500, power_w + seed, start_s + 600 * (3 * n + seed))
        for (n, (model, (best, power_w))), seed in product(enumerate(models.items()), seeds)
    ]


def images(seeds=(0, 1)):
    return trials({"resnet50": (0.76, 300), "vit": (0.81, 400)}, "accuracy", seeds)


def clicks(seeds=(0, 1)):
    return trials({"deepfm": (0.88, 90), "dcn": (0.9, 120)}, "auc", seeds, START_S + 7 * DAY_S)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return {name: folder / name for name in files}
