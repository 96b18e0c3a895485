"""The charts' colours. Train and eval are blue and orange, which colour-blind eyes tell apart."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Palette:
    """`ink`, `muted`, `card`, `train` and `eval` match the stylesheet's."""

    ink: str
    muted: str
    grid: str
    card: str
    alarm: str
    mark: str  # for an evaluation with no width
    crowded_mark: str
    kinds: dict[str, str] = field(hash=False)
    bands: dict[str, str] = field(hash=False)
    lines: tuple[str, ...]  # for GPUs, ranks and runs

    def line(self, number: int) -> str:
        return self.lines[number % len(self.lines)]


LIGHT = Palette(
    ink="#1c2536",
    muted="#59657a",
    grid="rgba(28,37,54,0.07)",
    card="#ffffff",
    alarm="#c22f3e",
    mark="rgba(225,130,15,0.6)",
    crowded_mark="rgba(225,130,15,0.33)",
    kinds={"train": "#2360e0", "eval": "#c96a00"},
    bands={"train": "rgba(35,96,224,0.07)", "eval": "rgba(235,140,20,0.2)"},
    lines=(
        *("#1c2536", "#009e73", "#cc5fa0", "#3d9fd6", "#d55e00"),
        *("#5b3fb0", "#999933", "#882255", "#7d8799", "#0f6b6b"),
    ),
)
DARK = Palette(
    ink="#e4e9f2",
    muted="#9aa7bb",
    grid="rgba(228,233,242,0.08)",
    card="#171d29",
    alarm="#ff8590",
    mark="rgba(245,167,66,0.55)",
    crowded_mark="rgba(245,167,66,0.3)",
    kinds={"train": "#74a9ff", "eval": "#f5a742"},
    bands={"train": "rgba(116,169,255,0.09)", "eval": "rgba(245,167,66,0.2)"},
    lines=(
        *("#e4e9f2", "#2fc79b", "#ec8fc4", "#63c1f5", "#ff8a4c"),
        *("#a993ff", "#d6d05a", "#d65c86", "#8e99ad", "#7fdede"),
    ),
)
