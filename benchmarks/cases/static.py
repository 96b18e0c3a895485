"""What a run page's scripts and styles cost on the wire, on a first and a second visit."""

from collections.abc import Iterator

from benchmarks import browser
from benchmarks.inputs import CORE_SIZED, Inputs
from benchmarks.processes import serving
from benchmarks.results import Row, compared, size

STATIC_FILES = """() => performance.getEntriesByType("resource")
  .filter((file) => /\\.(js|css)$/.test(new URL(file.name).pathname))
  .map((file) => [file.transferSize, file.decodedBodySize])"""


def measure(inputs: Inputs) -> Iterator[Row]:
    visits = []
    with (
        inputs.scratch() as folder,
        serving(folder, inputs.trace(CORE_SIZED)) as server,
        browser.chromium() as chromium,
        browser.new_page(chromium) as page,
    ):
        for _ in range(2):
            page.goto("about:blank")
            browser.open_chart(page, server.url, lines=2)
            visits.append(page.evaluate(STATIC_FILES))
    first, second = visits
    sent_bytes, plain_bytes = map(sum, zip(*first, strict=True))
    work = "Scripts and styles sent on a first visit"
    yield compared(work, [sent_bytes], "uncompressed", [plain_bytes], 0.5, size)
    again = [sent for sent, _ in second if sent]
    asked = f"{sum(again):,} bytes; {len(again)} of {len(second)} files are checked for a change"
    yield Row("… on a second visit", asked, target="headers only", met=sum(again) < 2_000)
