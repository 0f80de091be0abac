"""The pbs_python worker, as a real child process."""

import pytest

from torquewatch.system.clock import Clock
from torquewatch.system.errors import ReadError
from torquewatch.system.process import Commands, SystemRunner
from torquewatch.torque.pbs_python import PbsPythonReader

FAKE_PBS = """
import os, time
from types import SimpleNamespace as N
class Attribute:
    def __init__(self, name, raw): self.name, self.resource, self.raw = name, None, raw
    value = property(lambda self: self.raw.decode())
def pbs_default(): return "head"
def pbs_connect(server): return 1
def pbs_disconnect(connection): pass
def error(): return 15001, "Unknown Job Id"
def new_attrl(count): return [N() for _ in range(count)]
def pbs_statjob(connection, job_id, wanted, extend):
    if job_id == "2.head": os.abort()
    if job_id == "3.head": time.sleep(600)
    values = {"job_state": b"H", "Account_Name": b"latin\\xe9\\x1b"}
    found = [Attribute(a.name, values[a.name]) for a in wanted if a.name in values]
    return [N(name=job_id, attribs=found)] if job_id == "1.head" else []
"""


def test_a_crash_or_hang_in_libtorque_fails_one_read(tmp_path, monkeypatch):
    (tmp_path / "pbs.py").write_text(FAKE_PBS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ReadError):
        PbsPythonReader(Commands(SystemRunner(), 1), Clock(), ()).jobs(["3.head"])
    reader = PbsPythonReader(Commands(SystemRunner(), 60), Clock(), ())
    with pytest.raises(ReadError):
        reader.jobs(["2.head"])
    assert reader.jobs(["1.head", "9.head"]).keys() == {"1.head"}
    assert reader.jobs(["1.head"])["1.head"].account == "", "no rule uses it"
    assert reader.jobs(["1.head"], every_attribute=True)["1.head"].account == "latin\ufffd\ufffd"
