"""The comments that torquewatch writes on jobs: their text, and when one may be replaced."""

import re

from torquewatch.cluster.job import SIGNATURE, Job
from torquewatch.journal.state import Case

HELD, HANDED_OVER, LEFT = "Held for ", "Handed over to you: ", "Still on hold: "
MOST_TRIES = 3
TRY_AGAIN_AFTER = 600

_LONGEST = 450
_OURS_ON_A_HOLD = re.compile(
    rf"{re.escape(SIGNATURE)}([a-z0-9-]+)\): (.*)\. ({HELD}|{HANDED_OVER}|{LEFT})"
)
# How pbs_sched, Maui and Moab begin theirs.
_BY_A_SCHEDULER = re.compile(
    r"Not Running(?::| - PBS Error:) |Job started on \w{3} \w{3} +\d"
    r"|cannot (?:start job|modify job|create reservation|debit job|migrate job) "
    r"|job rejected by RM '|(?:\d+ )?nodes? unavailable to start reserved job "
)
# qalter -W reads commas, equals signs and quotes as syntax, so a file's name could set
# other attributes. Only characters that mean nothing to it pass.
_UNSAFE = re.compile(r"[^A-Za-z0-9 _.:;/@+()\[\]%-]")


def comment_text(rule: str, cause: str, outlook: str = "") -> str:
    """The outlook comes last and whole, since it tells the owner what to do."""
    opening = f"{SIGNATURE}{rule}): "
    cause = cause[: _LONGEST - len(opening) - len(outlook) - 2]
    text = ". ".join(filter(None, (cause, outlook))).replace(",", "")
    return opening + " ".join(_UNSAFE.sub("?", text).split())


def is_a_persons(comment: str) -> bool:
    return not (not comment or comment.startswith(SIGNATURE) or _BY_A_SCHEDULER.match(comment))


def rule_of(own_comment: str) -> str:
    return own_comment.removeprefix(SIGNATURE).partition(")")[0]


def of_operator_hold(comment: str) -> tuple[str, str] | None:
    """The rule and the cause, if this comment says that we set an operator hold."""
    match = _OURS_ON_A_HOLD.match(comment)
    return (match[1], match[2]) if match and match[3] != HANDED_OVER else None


def correction(case: Case, job: Job, still_matches: bool) -> str | None:
    """What our comment must become to be true again; empty to remove it. None if it is true."""
    if not job.comment.startswith(SIGNATURE) or job.state not in "QWH":
        return None
    if case.hold:
        outlook = f"{LEFT}torquewatch will not release it. Ask an administrator"
        wanted = comment_text(case.rule, case.summary, outlook)
        return wanted if case.phase == "left" and job.comment != wanted else None
    if case.phase not in ("idle", "left"):
        return None
    withdrawn = not still_matches and rule_of(job.comment) in case.commented
    return "" if withdrawn or _OURS_ON_A_HOLD.match(job.comment) else None


def may_try(case: Case, now: float) -> bool:
    if not case.failed_comments:
        return True
    return case.failed_comments < MOST_TRIES and now - case.comment_failed_at >= TRY_AGAIN_AFTER
