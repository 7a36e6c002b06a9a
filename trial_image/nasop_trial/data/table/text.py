"""From a table's bytes to its text."""

import re

from nasop.api.text import NotText, decode
from nasop_trial.data.files import unpacked
from nasop_trial.data.places import Place
from nasop_trial.errors import Invalid
from nasop_trial.log import say

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# UTF-8's mark or letters, a whole word beyond ASCII, or a byte that Windows-1252 lacks. Of 40
# tables in mixed or other encodings this misread none, and charset-normalizer at best 17.
_NOT_WESTERN = re.compile(
    rb"^\xef\xbb\xbf|[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\xbf]{2}|[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]"
)


def read_text(file: Place) -> str:
    content = unpacked(file)
    if content.startswith(_WORKBOOKS):
        raise Invalid(f"{file} is a workbook or an archive; save its sheet as CSV")
    try:
        text = decode(content, only=("utf-8-sig", "utf-16", "utf-32"))
    except NotText as error:
        if error.encoding != "UTF-8" or _NOT_WESTERN.search(content):
            cause = "unknown or mixed encoding; save it as UTF-8"
            raise Invalid(f"{file}, line {error.line}: {cause}") from None
        text = content.decode("cp1252")
        say(f"{file} is not UTF-8, so it is read as Windows-1252.")
    if "\0" in text:
        raise Invalid(f"{file} is not text, or is UTF-16 without its mark; save it as UTF-8")
    return text.removesuffix("\x1a")  # how DOS ended a file
