"""The zip around a saved module: written the same way every time, and read within bounds."""

import io
import zipfile
import zlib
from collections.abc import Mapping

from resample_ir.ir.text.names import quote
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError

# Our own archives are not compressed. This leaves room for one that a zip tool has packed again.
_FREE_BYTES = 16 << 20
_UNIX = 3
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


def zipped(parts: Mapping[str, bytes]) -> bytes:
    """With no dates and no compression, whose output differs between builds of zlib."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in parts.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = _UNIX, 0o100644 << 16
            archive.writestr(entry, data)
    return buffer.getvalue()


class Archive:
    def __init__(self, data: bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except _DAMAGE:
            if data.startswith(b"PK"):
                raise ResampleError("the archive is cut short or damaged; copy or save it again") from None
            raise ResampleError("it is not a saved module, which is a zip; module.save writes one") from None
        self._entries: dict[str, zipfile.ZipInfo] = {}
        self._read: dict[str, bytes] = {}
        for entry in self._zip.infolist():
            if self._entries.setdefault(entry.filename, entry) is not entry:
                raise ResampleError(f"part {quote(entry.filename)}: it is in the archive twice")
        self._allowance = limits.Allowance(len(data), _FREE_BYTES)

    def read(self, name: str) -> bytes:
        if name not in self._read:
            if name not in self._entries:
                raise ResampleError("the archive has no such part, so it is not a whole saved module")
            self._read[name] = self._unpack(self._entries[name])
        return self._read[name]

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ResampleError("it is not UTF-8 text") from None

    def unread(self) -> list[str]:
        return [name for name in self._entries if name not in self._read and not name.endswith("/")]

    def _unpack(self, entry: zipfile.ZipInfo) -> bytes:
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ResampleError("it is encrypted, or compressed by a method other than deflate")
        self._allowance.spend(entry.file_size)
        try:
            with self._zip.open(entry) as part:
                # Without a length, zipfile inflates all that there is before it looks at the stated size.
                return part.read(entry.file_size + 1)
        except _DAMAGE as error:
            cause = quote(str(error) or "it is cut short")
            raise ResampleError(f"it is damaged ({cause}); copy or save the file again") from None
