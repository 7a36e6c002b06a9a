"""Progress bars, which show the same report many times."""

import math
import re
from typing import Literal, NamedTuple

# A bar whose value changes this often is probably showing each batch.
MIN_CHANGES = 3

_TQDM = re.compile(r"(?<!\d)(\d++)(?:/(?:\d++|\?)|[a-z]++) \[[\d:]{5,}+[<,][^\]{]*+\]?")
_DRAWN = re.compile(r"\d%\||━━|██|\[(?:[=#]++>?|>)[ .-]*+\]")
_KERAS = re.compile(r"\s*+(\d++)/(\d++|Unknown) (?=.*?(?:s/step|ETA:))(?=.*? - [\w/]++: )")
_KERAS_HEADING = re.compile(r"Epoch \d++/")
_KERAS_LINE = re.compile(r"\s*+\d++/\d++ - \d++s - ")  # with verbose=2
_OF_BATCHES = re.compile(r"\b(?:train(?:ing)?|batch(?:es)?|iter\w*+|steps?)\b", re.IGNORECASE)
_POSITION = re.compile(r"(?<!\d)(\d++)/\d")
_EPOCH = re.compile(r"\s*+epoch\W{0,3}(\d{1,9})", re.IGNORECASE)

Redraw = Literal["new", "stale", "corrected"]


class Frame(NamedTuple):
    """One drawing of a bar."""

    text: str
    rest: str  # what was printed after it on its line
    position: str
    epoch: int | None = None
    is_keras: bool = False
    is_full: bool = False  # only known of Keras's


def frame_in(text: str) -> Frame | None:
    if keras := _KERAS.match(text):
        is_full = keras[1] == keras[2] and "ETA:" not in text
        return Frame(text, "", keras[1], is_keras=True, is_full=is_full)
    if tqdm := _TQDM.search(text):
        end, position = tqdm.end(), tqdm[1]
    elif _DRAWN.search(drawn := text.partition("{")[0]):
        end, position = len(drawn), "".join(_POSITION.findall(drawn)[-1:])
    else:
        return None
    epoch = _EPOCH.match(text)
    return Frame(text[:end], text[end:], position, int(epoch[1]) if epoch else None)


def ends_keras_epoch(text: str) -> bool:
    frame = frame_in(text)
    return frame.is_full if frame else bool(_KERAS_LINE.match(text))


class Bars:
    """Tells which drawings of a bar report something."""

    def __init__(self) -> None:
        self.is_sanity_check = False  # Lightning's, before it trains
        self.shows_batches = False
        self._last: Frame | None = None  # that showed the objective
        self._shown: object = None
        self._has_validated = False  # since the last report
        self._frames = self._positions = self._changes = 0  # of this epoch's bar
        self._keras_full: list[str] | None = None  # the epoch's full drawings, once it has begun
        # The last report, until it has been seen both in a bar and on a line of its own.
        self._unpaired: tuple[bool, float] | None = None
        self._prints_lines = False

    def see(self, frame: Frame | None, text: str) -> None:
        """Each line."""
        if frame is None:
            self._keras_full = [] if _KERAS_HEADING.match(text) else self._keras_full
        elif not frame.is_keras:
            self.is_sanity_check = "Sanity Check" in frame.text or "sanity check" in frame.text
            self._has_validated |= frame.text.lstrip().startswith("Validat")
        elif not frame.is_full:
            self._keras_full = []

    def drawn(self, frame: Frame, value: float | None, step: object, is_redrawn: bool) -> Redraw:
        """The objective's value in a bar, beside the step metric's if that is there."""
        if frame.is_keras:  # it draws the full bar before validation, and again after it
            if not frame.is_full:
                return "stale"
            is_again = self._keras_full == [frame.position]
            self._keras_full = [frame.position] if self._keras_full == [] else None
            return "corrected" if is_again else "new"
        last, shown = self._last, repr((value, step))  # as text, since NaN equals nothing
        has_changed, is_new_epoch = shown != self._shown, last and last.epoch != frame.epoch
        # An equal value is a report if something shows that it was measured again.
        is_measured = self._frames == 1 or (self._has_validated and not self._prints_lines)
        self._count(frame, has_changed)
        self._last, self._shown = frame, shown
        if is_redrawn and not (has_changed or (is_new_epoch and is_measured)):
            return "stale"
        self._has_validated = False
        return "stale" if self._pairs(True, value) else "new"

    @property
    def ends_with_batches(self) -> bool:
        """Whether the last bar was busy, and its label shows that it did not run over epochs."""
        last = self._last
        if not (last and self._is_busy):
            return False
        has_label = bool(_OF_BATCHES.search(last.text)) and "epoch" not in last.text.lower()
        return last.epoch is not None or has_label

    @property
    def _is_busy(self) -> bool:
        return self._changes >= MIN_CHANGES and 2 * self._changes > self._positions

    def printed(self, value: float | None) -> Redraw:
        """The objective's value on a line of its own, which is more exact than a bar's."""
        self._prints_lines = True
        return "corrected" if self._pairs(False, value) else "new"

    def _pairs(self, is_drawn: bool, value: float | None) -> bool:
        other, self._unpaired = self._unpaired, None
        if value is None:
            return False
        if other and other[0] != is_drawn and math.isclose(other[1], value, rel_tol=0.006):
            return True
        self._unpaired = is_drawn, value
        return False

    def _count(self, frame: Frame, has_changed: bool) -> None:
        last = self._last
        has_restarted = last and _order(frame.position) < _order(last.position)
        if last is None or last.epoch != frame.epoch or has_restarted:
            # A single bar may well run over epochs. One of several does not.
            self.shows_batches |= self._is_busy
            self._frames = self._positions = self._changes = 0
        else:
            self._positions += frame.position != last.position
            self._changes += has_changed
        self._frames += 1


def _order(digits: str) -> tuple[int, str]:
    return len(digits), digits
