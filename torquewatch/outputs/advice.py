"""What a job's owner can do, given the rule's advice and how far the repair has come."""

import shlex

from torquewatch.plan.planner import Decision
from torquewatch.remedy.actions import owners_release
from torquewatch.remedy.cases import case_of


def owner_advice(decision: Decision) -> str:
    finding, job = decision.finding, decision.finding.job
    if job is None or finding.outdated:
        return ""
    advice = finding.say(finding.rule.file.owner_advice)
    case = case_of(finding.view.memory, job)
    if case is None or case.hold is None:
        return advice
    if case.phase == "handed-over":
        outlook = f"Then release the job: {shlex.join(owners_release(finding.view, job))}"
    elif case.phase == "left":
        outlook = "Only an administrator can lift its hold."
    else:
        outlook = "torquewatch will lift its hold by itself."
    return f"{advice} {outlook}".strip()
