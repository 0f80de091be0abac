"""The comments that torquewatch writes on jobs: their text, and when one may be replaced."""

import re

from torquewatch import scheduler
from torquewatch.cluster.job import SIGNATURE, Job
from torquewatch.diagnosis.findings import Finding
from torquewatch.journal.state import Repair

HELD, HANDED_OVER, LEFT = "Held for ", "Handed over to you: ", "Still on hold: "
MOST_TRIES = 3
TRY_AGAIN_AFTER = 600

_LONGEST = 450
_OURS_ON_A_HOLD = re.compile(
    rf"{re.escape(SIGNATURE)}([a-z0-9-]+)\): (.*)\. ({HELD}|{HANDED_OVER}|{LEFT})"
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


def for_finding(finding: Finding, outlook: str = "") -> str:
    return comment_text(finding.rule.name, finding.comment, outlook)


def is_a_persons(comment: str) -> bool:
    return not (not comment or comment.startswith(SIGNATURE) or scheduler.wrote_comment(comment))


def rule_of(own_comment: str) -> str:
    return own_comment.removeprefix(SIGNATURE).partition(")")[0]


def of_operator_hold(comment: str) -> tuple[str, str] | None:
    """The rule and the cause, if this comment says that we set an operator hold."""
    match = _OURS_ON_A_HOLD.match(comment)
    return (match[1], match[2]) if match and match[3] != HANDED_OVER else None


def correction(repair: Repair, job: Job, still_matches: bool) -> str | None:
    """What our comment must become to be true again; empty to remove it. None if it is true."""
    if not job.comment.startswith(SIGNATURE) or job.state not in "QWH":
        return None
    if repair.hold:
        outlook = f"{LEFT}torquewatch will not release it. Ask an administrator"
        wanted = comment_text(repair.rule, repair.summary, outlook)
        return wanted if repair.phase == "left" and job.comment != wanted else None
    if repair.phase not in ("idle", "left"):
        return None
    withdrawn = not still_matches and rule_of(job.comment) in repair.commented
    return "" if withdrawn or _OURS_ON_A_HOLD.match(job.comment) else None


def may_try(repair: Repair, now: float) -> bool:
    if not repair.failed_comments:
        return True
    return repair.failed_comments < MOST_TRIES and now - repair.comment_failed_at >= TRY_AGAIN_AFTER
