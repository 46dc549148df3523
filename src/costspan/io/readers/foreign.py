"""Files that we do not read, and can at least name."""

import re

from costspan.exceptions import InputError
from costspan.io.readers.source import Source

_SIGNATURES = {
    "an SPSS file": rb"\$FL[23]@|(?s:.{0,60})SPSS PORT FILE",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}|\*\*COMPRESSED\*\*",
    "a Stata file": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "an R data file": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "an Arrow or Feather file": rb"ARROW1\0|FEA1\0",
    "an ORC file": rb"ORC[\0-\x08\x11]",
    "an Avro file": rb"Obj\x01",
    "an HDF5 file": rb"\x89HDF",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an SQLite database": rb"SQLite format 3\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE) DB",
    "a Python pickle": rb"\x80[\x04\x05]\x95",
    "a PDF document": rb"%PDF-\d",
    "an HTML or XML document": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]",
    "packed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip, RAR or tar archive": rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar(\0|  \0)",
}


def refuse_foreign(source: Source) -> None:
    start = source.start(512)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, start):
            raise InputError(
                f"{source.name} is {kind}, which costspan does not read. Give the table as CSV, "
                "Excel or Parquet."
            )
