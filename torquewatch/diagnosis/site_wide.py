"""Whether many users' jobs fail for one fault of the site, and not each for its own mistake."""

from collections.abc import Iterable, Mapping

from torquewatch.cluster.job import Job
from torquewatch.diagnosis.rules import Rule
from torquewatch.diagnosis.view import ClusterView, SiteWideFault

TOGETHER_WITHIN = 3600
_RETRY_STILL_COUNTS = 3600


def site_wide_fault(view: ClusterView, rule: Rule, matched: Iterable[Job]) -> SiteWideFault | None:
    """Enough users began to fail within an hour, lately, and nothing has worked since."""
    file, failures = rule.file, _first_failures(view, rule, matched)
    if not failures:
        return None
    any_job = view.snapshot.jobs[next(iter(failures))]
    worked_at = rule.fact(file.worked_at).compute(view, any_job) if file.worked_at else None
    start = max(view.steady - file.site_wide_for, view.state.steady(worked_at or 0))
    first_by_user: dict[str, float] = {}
    for job_id, at in sorted(failures.items(), key=lambda failure: failure[1]):
        if at > start:
            first_by_user.setdefault(view.snapshot.jobs[job_id].owner, at)
    moments = list(first_by_user.values())
    for first, last in zip(moments, moments[file.site_wide_users - 1 :], strict=False):
        if last - first <= TOGETHER_WITHIN:
            return SiteWideFault(tuple(sorted(first_by_user)), first, first + file.site_wide_for)
    return None


def _first_failures(view: ClusterView, rule: Rule, matched: Iterable[Job]) -> Mapping[str, float]:
    """By job, in steady time. A job that we hold or retry matches no rule, and still counts."""
    since = rule.fact(rule.file.since).compute if rule.file.since else lambda *_: None
    failures = {job.id: view.state.steady(since(view, job) or view.now) for job in matched}
    for repair in view.state.repairs.values():
        if repair.rule == rule.name and repair.stuck_since and repair.subject in view.snapshot.jobs:
            retried = (
                repair.phase == "following" and view.steady - repair.lift_at < _RETRY_STILL_COUNTS
            )
            if repair.subject in failures or retried or repair.phase in ("acting", "held"):
                failures[repair.subject] = repair.stuck_since
    return failures
