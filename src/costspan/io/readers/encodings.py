"""Which encoding a file is in. chardet decides, from the lines that can tell."""

import re
from functools import partial
from pathlib import Path

_UNICODE = [
    *("utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be"),
]
CODE_PAGES = ["cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"]
_SAMPLE, _CHUNK = 1 << 16, 1 << 17
# Part of a letter. A lone €, £ or dash belongs to no language, and would mislead.
_TELLING = re.compile(rb"[\xc0-\xff]|[\x81-\x9f][\x40-\xbf]")


def detect(path: Path) -> str:
    sample, is_ascii = bytearray(), True
    with path.open("rb") as stream:
        for chunk in iter(partial(stream.read, _CHUNK), b""):
            chunk += stream.readline(_CHUNK)
            if b"\0" in chunk.rstrip(b"\0"):  # UTF-16 cannot be cut into lines before decoding.
                sample += chunk
            elif not chunk.isascii():
                is_ascii = False
                sample += b"".join(filter(_TELLING.search, chunk.splitlines(keepends=True)))
            if len(sample) >= _SAMPLE:
                break

    import chardet

    guess = chardet.detect(
        sample,
        max_bytes=_SAMPLE,
        include_encodings=_UNICODE + CODE_PAGES,
        empty_input_encoding="utf-8" if is_ascii else "cp1252",
        compat_names=False,
    )
    return guess["encoding"] or "utf-8"  # It is not text, and decoding it will name the line.
