"""Sends a message about a job to the operator's Apprise URLs: once, and without waiting."""

import hashlib
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from wattline.recorder.console import in_background, say
from wattline.recorder.masking import mask

if TYPE_CHECKING:
    from apprise import Apprise

NotifyEvent = Literal["failed", "nan", "silent", "idle", "finished"]
EVENTS: tuple[NotifyEvent, ...] = get_args(NotifyEvent)
_SEVERITIES = {"failed": "failure", "nan": "failure", "finished": "success"}
RETRY_WAITS_S = (1.0, 30.0, 300.0)  # before each further try of a message that failed
KEEP_SENT_S = 90 * 86_400
ANNOUNCED_VARIABLE = "WATTLINE_ANNOUNCED"  # passes `Notifier.announced` to a host's server
EVERY_MESSAGE = "*"


class NotifyUrlError(ValueError):
    """Apprise cannot use a URL. The message does not repeat it, since it can hold a password."""


class Notifier:
    """Sends each of the wanted `events` to each of the `urls`, at most once for a subject.

    It keeps an empty file in `folder` for each message, so that no other process sends it again.
    Each new one clears away those that are months old.
    Messages are masked, and `secret`, the server's token, is taken out of them too.
    """

    def __init__(
        self,
        urls: Sequence[str],
        events: Collection[str],
        folder: Path,
        secret: str | None = None,
    ) -> None:
        self._targets = {_digest(url): open_url(url, number) for number, url in enumerate(urls, 1)}
        self._events, self._folder, self._secret = events, folder, secret
        self._sent: set[str] = set()
        self._unreached: set[str] = set()
        self._senders: list[threading.Thread] = []

    @property
    def announced(self) -> list[str]:
        """Names each event and URL that this sends to, so that a server need not do so too."""
        reached = [target for target in self._targets if target not in self._unreached]
        return [_message_name(event, target) for target in reached for event in self._events]

    def send(
        self,
        event: NotifyEvent,
        subject: str,
        title: str,
        body: str,
        announced: Collection[str] = (),
    ) -> None:
        """Send in the background, unless it was sent or another has `announced` it.

        `subject` identifies one attempt of one job.
        """
        targets = [each for each in self._targets if _message_name(event, each) not in announced]
        is_wanted = targets and event in self._events and EVERY_MESSAGE not in announced
        if not is_wanted or (name := _digest(f"{event} {subject}")) in self._sent:
            return
        self._sent.add(name)
        try:
            self._folder.mkdir(exist_ok=True)
            (self._folder / name).touch(exist_ok=False)
            for mark in self._folder.iterdir():
                if mark.stat().st_mtime < time.time() - KEEP_SENT_S:
                    mark.unlink()
        except FileExistsError:
            return
        except OSError:  # On a full disk, a message that may come twice is better than none.
            pass
        title, body = mask(title), mask(body)
        if self._secret:
            title, body = (text.replace(self._secret, "[token]") for text in (title, body))
        self._senders = [sender for sender in self._senders if sender.is_alive()]
        self._senders += [in_background(self._deliver, it, event, title, body) for it in targets]

    @property
    def sending(self) -> bool:
        """Whether a message is on its way, or waits for another try."""
        return any(sender.is_alive() for sender in self._senders)

    def failures(self) -> list[str]:
        """Return a sentence for each URL that failed, and has taken no message since."""
        found = []
        for target in self._targets:
            with suppress(OSError):
                found.append(self._failure_path(target).read_text("utf-8", "replace"))
        return found

    def dismiss_failures(self) -> None:
        for target in self._targets:
            self._failure_path(target).unlink(missing_ok=True)

    def _failure_path(self, target: str) -> Path:
        return self._folder / f"{target}.failed"

    def _deliver(self, target: str, event: NotifyEvent, title: str, body: str) -> None:
        service, apprise = self._targets[target]
        severity = _SEVERITIES.get(event, "warning")
        for earlier_tries, wait_s in enumerate([0, *RETRY_WAITS_S]):
            time.sleep(wait_s)
            result = apprise.notify(body, title, severity, body_format="text", log_level=30)
            if result:
                self._unreached.discard(target)
                with suppress(OSError):
                    self._failure_path(target).unlink()
                return
            if not earlier_tries:
                self._unreached.add(target)
                why = next((entry.message for entry in result.logs()), "It gave no reason.")
                when = time.strftime("%d %b, %H:%M").removeprefix("0")
                say(text := f"The notification “{title}” did not reach {service} on {when}. {why}")
                with suppress(OSError):
                    self._failure_path(target).write_text(text, "utf-8", "replace")


def open_url(url: str, number: int) -> tuple[str, "Apprise"]:
    """Return a name for the nth URL without its secrets, and its sender; or NotifyUrlError."""
    import apprise  # It takes half a second, so only those who ask for notifications pay.

    # With a time limit, Apprise sends from a pool of threads that Python waits for as it exits.
    asset = apprise.AppriseAsset(app_id="Wattline", app_desc="Wattline", service_timeout=0)
    target = apprise.Apprise(asset=asset)
    if not target.add(url):
        raise NotifyUrlError(
            f"URL {number} is not one that Apprise can use. Write it as in ntfy://TOPIC, "
            "slack://A/B/C, mailto://USER:PASSWORD@HOST or, for a webhook, json://HOST/PATH."
        )
    return f"{target[0].service_name} (--notify URL {number})", target


def _message_name(event: str, target: str) -> str:
    """Recordings get passed around, so this has too little of a URL's hash to find the URL by."""
    return f"{event}:{target[:4]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
