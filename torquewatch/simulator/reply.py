"""How a simulated command ends."""


class Refusal(Exception):
    def __init__(self, status: int, stderr: str, stdout: str = "") -> None:
        super().__init__(stderr)
        self.status, self.stderr, self.stdout = status, stderr + "\n", stdout


class Hang(Exception):
    """The request has sent pbs_server into a loop that never ends."""


def is_operator(user: str) -> bool:
    return user in ("root", "watcher")
