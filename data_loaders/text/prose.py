"""Skips free text in bulk, such as a language model's samples between its metric lines.

Each such line has a shape of its own, and reading a shape is slow. So once a log has shown many,
the shape of each new one is cut short after its stamp, and only its time is read.
"""

import pyarrow as pa
import pyarrow.compute as pc

from wattline.data_loaders.known_metrics import KNOWN_METRICS
from wattline.data_loaders.names import CHINESE, EPOCH_KEYS, SPLIT_WORDS, STEP_KEYS
from wattline.data_loaders.tables import SourceInfo

CUT = "\x7f"  # ends a shape that is cut short
MAX_OTHER_KINDS = 1_000
OTHERS_LEFT_OUT = (
    f"The log has over {MAX_OTHER_KINDS:,} kinds of line. "
    "Later kinds that name no metric were not read."
)

# These patterns are RE2's. They see the bytes of shapes, so a number is `0` or `0.0`.
_STAMP = r"[IWEF]?(?:0[-/.T ])*0:0:0(?:[.,]0)?(?:Z|[-+]0:?0?)?"
_LOGGER = r"(?:0 [\w/]+\.py:0|[A-Za-z_][\w.]*(?::[\w<>]+)*)(?:[:\]]| +[-|])"
_PREFIX = rf"(?:\[?(?:{_STAMP}|INFO|DEBUG|WARNING|WARN|ERROR|{_LOGGER})\]?(?: *[-|:])? ?){{0,6}}"
_WORD = r"[A-Za-z\x80-\xdf]{2}[.,;!?]? "
_UNSPACED_LETTER = r"[\xe0\xe3-\xed][\x80-\xbf]{2}"  # as of Chinese, Japanese or Thai
_SENTENCE = rf"^{_PREFIX}[^\s|](?:(?:.*{_WORD}){{3}}|(?:.*{_UNSPACED_LETTER}){{6}})"
_SPLITS = "|".join(SPLIT_WORDS)
_KEYS = "|".join([*STEP_KEYS, *EPOCH_KEYS, *(it.spellings for it in KNOWN_METRICS)])
# With one of these a line may be an event, a heading, a setting or a measurement. A new rule for
# lines that name no metric needs its word here.
_MEANINGFUL = (
    r"Error|Exception|Interrupt|Killed|CANCELLED|Namespace|NVIDIA-SMI|\w\(|=|['\"]: |0:0:0\W*$"
    r"|(?i:memory|exhausted|\boom|segmentation|dumped|resum|\bsav(?:e|ing)|complete|finished|done"
    r"|\b(?:begin|start|running|evaluat[ei]|validat[ei]|testing|result|metrics|summary|performance)"
    r"|scores|config|arguments|\bargs\b|options|hyper.?param|settings|environment|hparams|0 sents"
    r"|\b(?:nan|inf|infinity)\b|simulated|copypaste|\bbest|stop|\bfinal|\b(?:epoch|class)  "
    rf"|(?:^|[^a-z\x80-\xff])(?:{_SPLITS})?(?:{_KEYS}|{_SPLITS}|lr|learning.rate)"
    r"(?:[^a-z0\x80-\xff][^0]{0,20} *)?0)"
    rf"|(?:{'|'.join(CHINESE)})[^0]{{0,9}}0"
)


class ProseFilter:
    """Remembers a log's first shapes, which are always read, and cuts later sentences short."""

    def __init__(self, info: SourceInfo) -> None:
        self._info = info
        self._known: set[bytes] = set()

    def cut(self, shapes: pa.Array) -> pa.Array:
        """Return a block's shapes, which are in the order of their first lines."""
        for shape in shapes[: 2 * MAX_OTHER_KINDS].to_pylist():
            if len(self._known) < MAX_OTHER_KINDS:
                self._known.add(shape)
        if len(self._known) < MAX_OTHER_KINDS:
            return shapes
        is_cut = pc.and_not(
            pc.match_substring_regex(shapes, _SENTENCE),
            pc.or_(
                pc.match_substring_regex(shapes, _MEANINGFUL),
                pc.is_in(shapes, pa.array(self._known, shapes.type)),
            ),
        )
        if pc.any(is_cut).as_py():
            self._info.note("assumed", OTHERS_LEFT_OUT)
        starts = pc.extract_regex(shapes, f"^(?P<start>{_PREFIX})").field("start")
        ending, joint = (pa.scalar(it.encode(), shapes.type) for it in (f"{CUT}\n", ""))
        return pc.if_else(is_cut, pc.binary_join_element_wise(starts, ending, joint), shapes)
