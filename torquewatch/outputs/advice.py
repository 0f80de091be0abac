"""What a job's owner can do, given the rule's advice and how far the repair has come."""

import shlex

from torquewatch.diagnosis.arrays import owners_release
from torquewatch.diagnosis.findings import Finding
from torquewatch.diagnosis.view import ClusterView


def owner_advice(view: ClusterView, finding: Finding) -> str:
    job = finding.job
    if job is None or finding.outdated:
        return ""
    repair = view.repair_of(job)
    if repair is None or repair.hold is None:
        return finding.owner_advice
    if repair.phase == "handed-over":
        outlook = f"Then release the job: {shlex.join(owners_release(view, job))}"
    elif repair.phase == "left":
        outlook = "Only an administrator can lift its hold."
    else:
        outlook = "torquewatch will lift its hold by itself."
    return f"{finding.owner_advice} {outlook}".strip()
