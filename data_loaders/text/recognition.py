"""Applies a framework's rules only to a log in which that framework has been recognised."""

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.text.grammar import read_shape
from wattline.data_loaders.text.layout import LineLayout


class FrameworkRecognition:
    def __init__(self, context: ReadContext) -> None:
        self._recognised: set[str] = set(context.hints.get("signatures", ()))
        self._missed: set[str] = set()  # frameworks whose rules matched but were not applied

    def layouts(self, shapes: list[str]) -> list[LineLayout]:
        """Return each shape's layout. Raises Reread if earlier lines needed a rule after all."""
        layouts = [read_shape(shape) for shape in shapes]
        self._recognised.update(*(it.signatures for it in layouts))
        if self._missed & self._recognised:
            raise Reread(signatures=sorted(self._recognised))
        self._missed |= {it.waits_for for it in layouts if it.waits_for} - self._recognised
        return [
            read_shape(it.shape, recognised=True) if it.waits_for in self._recognised else it
            for it in layouts
        ]
