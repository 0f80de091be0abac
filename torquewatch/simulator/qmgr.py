"""The simulated qmgr -c, for the server, queues and a few attributes of nodes."""

from torquewatch.simulator import log
from torquewatch.simulator.server import SimServer


def qmgr(server: SimServer, user: str, words: list[str]) -> str:
    verb, kind, rest = words[-1].split(maxsplit=2)
    name, rest = ("PBS_Server", rest) if kind == "server" else rest.split(maxsplit=1)
    target = server.queues.setdefault(name, {}) if kind == "queue" else server.settings
    for setting in rest.split(","):
        key, _, value = map(str.strip, setting.partition("="))
        if kind == "node":
            if key in ("power_state", "note", "properties"):
                setattr(server.nodes[name], key, value)
        elif verb == "unset":
            target.pop(key, None)
        elif kind == "server" and key in ("node_check_rate", "keep_completed"):
            setattr(server, key, int(value))
        else:
            target[key] = value.capitalize() if value in ("true", "false") else value
    subject = {"server": "Svr", "queue": "Que"}.get(kind, kind)
    server.log(f"{subject};{name};attributes set:  at request of {user}@head", log.ADMIN)
    return ""
