"""Calls libtorque in a process of its own, so that a hang or crash in it fails one read only.

    python worker.py [LIBRARY...]

The last library is libtorque, and the others are those that it needs. With none, pbs_python makes
the calls. A request comes on standard input and the answer goes to standard output, both through
marshal. Nothing is imported from torquewatch, which keeps the start short.

A record is a job's id and then each attribute's name and value, with NUL between them. No user can
put a NUL in a value.
"""

import ctypes
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:  # importing these would double the time to start
    from collections.abc import Sequence
    from typing import Any

CANNOT_LOAD = 78  # the exit status
GE = 6  # of enum batch_op
PARENTS = "summarize_arrays"  # makes the server list an array's parent in place of its members
_UNKNOWN = ("Unknown Job Id", "Unknown Array ID", "Job not found")  # their codes vary by version
_IS_AN_ARRAY = ("job_array_request", "0")  # at least; no unset attribute is
_LONGEST = 4096  # of a user's value, so that huge ones cannot fill the limit on the answer
_NEVER_CUT = (b"exec_host", b"depend")


class ServerError(Exception):
    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"{text} (error {code})")
        self.is_denial = text.startswith(_UNKNOWN)


class Binding:
    """One connection to pbs_server. Each call raises ServerError if it fails."""

    def connect(self) -> None:
        """Gives no server's name, so that each server which the site lists is tried."""
        raise NotImplementedError

    def select(self, changed_since: "int | None" = None) -> "list[bytes]":
        """Lists ids, of members but not of parents."""
        raise NotImplementedError

    def stat(self, job_id: str, names: "Sequence[str]", extend: str = "") -> "list[bytes]":
        """Reads these attributes of one job, of an array's members, or with no id of all jobs."""
        raise NotImplementedError

    def parents(self) -> "list[bytes]":
        """Reads every attribute of every array's parent, and no other job."""
        raise NotImplementedError


class _Attribute(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("resource", ctypes.c_char_p),
        ("value", ctypes.c_char_p),
        ("op", ctypes.c_int),
    )


class _Status(ctypes.Structure):
    _fields_ = (("next", ctypes.c_void_p), ("name", ctypes.c_char_p), ("first", ctypes.c_void_p))


class Libtorque(Binding):
    def __init__(self, paths: "Sequence[str]") -> None:
        # Loading each by its path keeps this Python's own copy of a library from being picked.
        *_, library = (ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in paths)
        self._library, self._errno = library, ctypes.c_int.in_dll(library, "pbs_errno")
        library.pbs_statjob.restype = library.pbs_selstat.restype = ctypes.c_void_p
        library.pbs_selectjob.restype = ctypes.POINTER(ctypes.c_char_p)
        library.pbs_strerror.restype = ctypes.c_char_p
        self._lists: dict[tuple[str, ...], ctypes.Array[_Attribute]] = {}

    def connect(self) -> None:
        self._connection = self._library.pbs_connect(_writable(""))
        if self._connection < 0:
            self._fail(abs(self._connection))

    def select(self, changed_since: "int | None" = None) -> "list[bytes]":
        since = None if changed_since is None else _at_least("mtime", str(changed_since))
        ids, found = self._call("pbs_selectjob", since, None), []
        for job_id in ids or ():
            if job_id is None:
                break
            found.append(job_id)
        return found

    def stat(self, job_id: str, names: "Sequence[str]", extend: str = "") -> "list[bytes]":
        if (wanted := self._lists.get(key := tuple(names))) is None:
            wanted = self._lists[key] = (_Attribute * len(names))()
            for place, (entry, name) in enumerate(zip(wanted, names, strict=True), 1):
                entry.name, entry.value = name.encode(), b""
                entry.next = ctypes.addressof(wanted[place]) if place < len(names) else None
        last = _writable(extend) if extend else None
        return _records(self._call("pbs_statjob", job_id.encode(), wanted, last))

    def parents(self) -> "list[bytes]":
        arrays = _at_least(*_IS_AN_ARRAY)
        return _records(self._call("pbs_selstat", arrays, _writable(PARENTS)))

    def _call(self, function: str, *arguments: object) -> "Any":
        self._errno.value = 0
        answer = getattr(self._library, function)(self._connection, *arguments)
        if not answer and self._errno.value:
            self._fail(self._errno.value)
        return answer

    def _fail(self, code: int) -> None:
        raise ServerError(code, (self._library.pbs_strerror(code) or b"").decode(errors="replace"))


def _writable(text: str) -> object:
    """libtorque writes into some of its arguments."""
    return ctypes.create_string_buffer(text.encode(), 1024)


def _at_least(name: str, value: str) -> object:
    return ctypes.pointer(_Attribute(None, name.encode(), None, value.encode(), GE))


def _records(address: "int | None") -> "list[bytes]":
    """Walks libtorque's lists. They are never freed, since the process is about to end."""
    records, status_at, attribute_at = [], _Status.from_address, _Attribute.from_address
    while address:
        status = status_at(address)
        fields, place, address = [status.name], status.first, status.next
        while place:
            entry = attribute_at(place)
            resource, place = entry.resource, entry.next
            fields += entry.name + b"." + resource if resource else entry.name, entry.value or b""
        records.append(b"\0".join(fields))
    return records


class PbsPython(Binding):
    def __init__(self) -> None:
        import pbs

        self._pbs = pbs

    def connect(self) -> None:
        self._connection = self._pbs.pbs_connect("")
        if self._connection < 0:
            raise ServerError(abs(self._connection), "no connection")

    def select(self, changed_since: "int | None" = None) -> "list[bytes]":
        since = None if changed_since is None else self._at_least("mtime", str(changed_since))
        return [job_id.encode() for job_id in self._call("pbs_selectjob", since, "")]

    def stat(self, job_id: str, names: "Sequence[str]", extend: str = "") -> "list[bytes]":
        wanted = self._pbs.new_attrl(len(names))
        for entry, name in zip(wanted, names, strict=True):
            entry.name = name
        return [*map(self._record, self._call("pbs_statjob", job_id, wanted, extend))]

    def parents(self) -> "list[bytes]":
        arrays = self._at_least(*_IS_AN_ARRAY)
        return [*map(self._record, self._call("pbs_selstat", arrays, PARENTS))]

    def _call(self, function: str, *arguments: object) -> "Any":
        answer = getattr(self._pbs, function)(self._connection, *arguments)
        if not answer and (error := self._pbs.error())[0]:
            raise ServerError(*error)
        return answer

    def _at_least(self, name: str, value: str) -> object:
        criterion = self._pbs.new_attropl(1)[0]
        criterion.name, criterion.value, criterion.op = name, value, GE
        return criterion

    def _record(self, status: "Any") -> bytes:
        fields = [status.name.encode()]
        for entry in status.attribs:
            name = f"{entry.name}.{entry.resource}" if entry.resource else entry.name
            try:
                fields += name.encode(), (entry.value or "").encode(errors="surrogateescape")
            except UnicodeDecodeError as error:  # older SWIG, for bytes that are not UTF-8
                fields += name.encode(), error.object
        return b"\0".join(fields)


def answer(server: Binding, request: "dict[str, Any]") -> "dict[str, Any]":
    """Serves the parts that the request has, in this order.

    `since`: lists every `ids`, and reads the `jobs` whose mtime is no earlier than that.
    `all`: reads all `jobs`. The answer has `all` too if so many had changed that this was cheaper.
    `ids`: reads those `jobs` that exist. An id may lack its server's name, or part of it.
    `members`: gives the state of each of this array's `members`, or None if there is no array.
    `parents`: reads the arrays' `parents`. If true, the server first works their states out.
    """
    names, asked = request["names"], request.get("ids", [])
    reply: dict[str, Any] = {"all": "all" in request}
    server.connect()
    if "since" in request:
        ids, changed = server.select(), server.select(request["since"])
        reply.update(ids=b" ".join(ids), all=len(changed) > len(ids) // 3 + 100)
        asked = [*dict.fromkeys([*map(bytes.decode, changed), *asked])]
    jobs = server.stat("", names) if reply["all"] else _by_id(server, asked, names)
    reply["jobs"] = [_trimmed(job) if len(job) > _LONGEST else job for job in jobs]
    if "members" in request:
        reply["members"] = _members(server, request["members"])
    if "parents" in request:
        reply["parents"] = [_trimmed(job, names) for job in _parents(server, request["parents"])]
    return reply


def _if_known(server: Binding, job_id: str, names: "Sequence[str]") -> "list[bytes] | None":
    try:
        return server.stat(job_id, names)
    except ServerError as error:
        if not error.is_denial:
            raise
    return None


def _by_id(server: Binding, ids: "Sequence[str]", names: "Sequence[str]") -> "list[bytes]":
    """The server denies an id that is not spelled its way, so only its list shows a job gone."""
    found = {job_id: _if_known(server, job_id, names) for job_id in ids}
    if denied := {job_id.partition(".")[0].encode() for job_id in ids if not found[job_id]}:
        spelled = [i.decode() for i in server.select() if i.partition(b".")[0] in denied]
        found |= {job_id: _if_known(server, job_id, names) for job_id in spelled}
    return [record for records in found.values() for record in records or ()]


def _members(server: Binding, parent: str) -> "list[bytes] | None":
    if (members := _if_known(server, parent, ["job_state"])) is not None:
        return members
    short = parent.partition(".")[0]
    ids = (record.partition(b"\0")[0].decode() for record in _parents(server, False))
    spelled = next((job_id for job_id in ids if job_id.partition(".")[0] == short), None)
    # A parent in a routing queue may not be known as an array yet.
    return None if spelled is None else _if_known(server, spelled, ["job_state"]) or []


def _parents(server: Binding, with_fresh_states: bool) -> "list[bytes]":
    try:
        parents = server.parents()
    except ServerError as error:  # pbs_python on 2.5 keeps the last error after an empty answer
        if not error.is_denial:
            raise
        return []
    if parents and with_fresh_states:
        # Only a listing of the whole queue updates them. This attribute is on no plain job.
        server.stat("", ["job_array_request"], PARENTS)
        return server.parents()
    return parents


def _trimmed(record: bytes, names: "Sequence[str] | None" = None) -> bytes:
    """Cuts long values, and drops the attributes that are not named, such as the environment."""
    job_id, *fields = record.split(b"\0")
    kept = [job_id]
    for name, value in zip(fields[::2], fields[1::2], strict=True):
        if names is None or name.decode(errors="replace").partition(".")[0] in names:
            kept += name, value if name in _NEVER_CUT else value[:_LONGEST]
    return b"\0".join(kept)


def main() -> None:
    request = marshal.load(sys.stdin.buffer)
    try:
        server = Libtorque(sys.argv[1:]) if sys.argv[1:] else PbsPython()
    except (OSError, ImportError, AttributeError, ValueError) as error:
        print(error, file=sys.stderr)
        sys.exit(CANNOT_LOAD)
    try:
        marshal.dump(answer(server, request), sys.stdout.buffer)
    except ServerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
