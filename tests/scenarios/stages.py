"""Steps that several scenarios share."""

import re


def stage_in_option(path):
    return f"-W 'stagein={path}.copy@head:{path}'"


def stage_in(lab, user, path):
    job = lab.start(user, stage_in_option(path))
    lab.wait_until(lambda: lab.job(job).substate == 37)
    return job


def retried(lab, *jobs, on="node01"):
    """With no scheduler, someone has to start a job that is queued again."""
    for job in jobs if lab.scheduler == "none" else ():
        if (record := lab.job(job)) and record.state == "Q":
            lab.dispatch(job, on)
    return True


def submit_array(lab, options, script="sleep 3000"):
    """Its members' ids, by index, once the first has been made."""
    parent = lab.submit("alice", options, script)
    lab.wait_until(lambda: lab.job(parent.replace("[]", "[1]")))
    lab.clock.sleep(5)
    return parent, lambda index: parent.replace("[]", f"[{index}]")


def follow(lab, user, advice, command, limit=None):
    """Runs the command that the advice gives, as a person would type it."""
    found = re.search(rf"{command} (?:\S+ )??'?\d++(?!%)(?:\[\d*\])?(?:\.[\w.]*\w)?'?", advice)
    assert found, advice
    lab.must(user, found[0].replace("%N", f"%{limit}"))
