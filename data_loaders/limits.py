"""The sizes past which input is refused. An operator can set each one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 16 * 2**30  # after decompression
    line_bytes: int = 16 * 2**20
    json_depth: int = 100
    series: int = 5_000
    files: int = 2_000
