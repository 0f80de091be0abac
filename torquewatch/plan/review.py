"""Following repairs from poll to poll: what worked, and what someone else has changed."""

from collections.abc import Collection, Mapping

from torquewatch.cluster.ids import is_member
from torquewatch.cluster.job import RUNNING, Job, has_our_comment
from torquewatch.diagnosis.findings import Finding, make_finding
from torquewatch.diagnosis.rules import Rule, RuleFile
from torquewatch.diagnosis.view import ClusterView
from torquewatch.journal.state import OwnHold, Repair
from torquewatch.plan import comments, own_holds, repairs
from torquewatch.plan.actions import ACTIONS
from torquewatch.plan.repairs import Change

_OUTDATED = "the comment that torquewatch wrote on it is no longer true"


def review(view: ClusterView, only: str | None) -> list[Change]:
    """What this read shows of each repair. `only` names the one subject that was read afresh."""
    ours = view.read.jobs.where(has_our_comment)
    held = [job for job in ours.values() if job.state == "H"] if only is None else [ours.get(only)]
    adopted = {job.id: change for job in held if job and (change := _adopt(view, job))}
    changes = list(adopted.values())
    for repair in _repairs(view, only):
        if repair.phase != "acting" and repair.subject not in adopted:
            with view.alone(repair.rule, repair.subject):
                if change := (_review_node if repair.on_node else _review)(view, repair):
                    changes.append(change)
    return changes


def _repairs(view: ClusterView, only: str | None) -> list[Repair]:
    known = view.state.repairs
    return [*known.values()] if only is None else [known[only]] if only in known else []


def _adopt(view: ClusterView, job: Job) -> Change | None:
    """Keeps a hold in sight after the journal that recorded it was lost."""
    hold, written = OwnHold("o", job.comment, job.mtime), comments.of_operator_hold(job.comment)
    if not written or view.repair_of(job) or not own_holds.is_on(hold, job):
        return None
    since = view.state.steady(job.mtime or view.now)
    repair = Repair(job.id, job.ctime, written[0], job.owner, written[1], since)
    why = "its comment says that torquewatch held it, but the journal has no record of that"
    return repairs.leave(repair, why, hold=hold)


def _review_node(view: ClusterView, repair: Repair) -> Change | None:
    node = view.snapshot.nodes.get(repair.subject)
    if node is None:
        return repairs.end(repair, False, view.steady)
    following = repair.phase == "following"
    return ACTIONS[repair.action].follow(view, node, repair) if following else None


def _review(view: ClusterView, repair: Repair) -> Change | None:
    job = view.read.jobs.get(repair.subject)
    if job is None:
        if not view.read.is_gone(repair.subject):
            return None
        why = (action := ACTIONS.get(repair.action)) and action.may_have_lost(repair, view.steady)
        return repairs.lost(repair, why) if why else repairs.end(repair, False, view.steady)
    if job.state == "C" or job.ctime not in (repair.ctime, None):
        started = view.state.steady(job.start_time or 0) > repair.acted_at
        ran = job.ctime == repair.ctime and started and not job.failed_before_script
        return repairs.end(repair, ran, view.steady)
    if repair.hold:
        return _review_hold(view, repair, repair.hold, job)
    if doubted := set(repair.holds_in_doubt) & set(job.holds):
        why = "its hold may come from a qhold by torquewatch that took effect late"
        return repairs.leave(repair, why, hold=OwnHold(min(doubted), job.comment, job.mtime))
    if repair.warned_at and f"{repair.rule} {job.id}" not in view.state.findings:
        return repairs.withdraw_warning(repair)
    if repair.phase != "following":
        return None
    if job.state == "E" or job.substate == RUNNING:
        return repairs.succeed(repair, "it is running", view.steady)
    return ACTIONS[repair.action].follow(view, job, repair)


def _review_hold(view: ClusterView, repair: Repair, hold: OwnHold, job: Job) -> Change | None:
    if not own_holds.is_on(hold, job):
        if repair.phase == "handed-over":
            # After a restart a member's hold has no kind, and any further hold hides it.
            hidden = is_member(job.id) and job.state == "H"
            return None if hidden else repairs.taken_back_by_owner(repair)
        return repairs.leave(repair, "someone else lifted torquewatch's hold", hold=None)
    if repair.phase == "held" and (why := own_holds.doubt(view, hold, job)):
        return repairs.leave(repair, why)
    seen = own_holds.after_timer(hold, job)
    if repair.phase == "held":
        seen = own_holds.after_harmless_acts(view, seen, job)
    return None if seen == hold else Change(repairs.with_hold(repair, seen))


def with_open_repairs(
    view: ClusterView,
    rules: Mapping[str, Rule],
    found: list[Finding],
    unsure_rules: Collection[str],
    only: str | None,
) -> list[Finding]:
    """Adds a finding for each job under our hold or with an outdated comment of ours.

    Such a job matches no rule, and must not drop out of sight for that.
    """
    added, keys = {}, {finding.key for finding in found}
    for repair in _repairs(view, only):
        if (record := view.record_of(repair)) is None:
            continue
        if repair.hold or repair.phase == "acting":
            finding = make_finding(_rule_named(rules, repair.rule), view, record, repair.summary)
            added[finding.key] = finding
        elif isinstance(record, Job) and comments.correction(repair, record, False) is not None:
            rule = _rule_named(rules, comments.rule_of(record.comment))
            if (key := f"{rule.name} {record.id}") not in keys and rule.name not in unsure_rules:
                added[key] = make_finding(rule, view, record, _OUTDATED, outdated=True)
    return [finding for finding in found if finding.key not in added] + [*added.values()]


def _rule_named(rules: Mapping[str, Rule], name: str) -> Rule:
    """A rule that the site has since removed counts as disabled."""
    return rules.get(name) or Rule(name, RuleFile(enabled=False))
