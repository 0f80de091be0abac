"""Fills a test cluster with jobs, some running, and plants faults among them."""

import os
import pwd
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

MIXES = ("pipeline", "arrays", "environments")
PLANTED = ("never-fits", "dependency-never-met", "stage-in-failed", "scheduler-refusal")
_ARRAY = 500
_ENVIRONMENT = ["-v", ",".join(f"V{n}={'x' * 95}" for n in range(30))]


def run(*argv, **options):
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def ids(*options):
    return run("qselect", *options).split()


def submit(user, *options):
    account = pwd.getpwnam(user)
    as_user = {"user": user, "group": account.pw_gid, "cwd": account.pw_dir}
    return run("qsub", *options, input="sleep 999999\n", **as_user).strip()


def submit_ten(user, first, mix):
    """Three of the ten each wait for the one before. A quarter have a large environment."""
    previous = ""
    for number in range(first, first + 10):
        request = f"nodes={1 + number % 3}:ppn={1 + number % 4},walltime={9 + number % 97}:00:00"
        options = ["-N", f"step{number}", "-l", request]
        options += _ENVIRONMENT * (mix == "environments" or number % 4 == 0)
        options += ["-W", f"depend=afterok:{previous}"] * (number - first >= 7)
        previous = submit(user, *options)


def planted():
    """The planted jobs that are in the queue, each with the rule that must find it."""
    return {job: rule for rule in PLANTED for job in ids("-N", rule)}


def fail_the_stage_ins():
    """Makes each planted stage-in fail, or fail again once TORQUE's 30 minutes have passed."""
    for job in ids("-N", "stage-in-failed", "-s", "Q"):
        subprocess.run(["qrun", job], capture_output=True)


def _plant(user):
    submit(user, "-N", "never-fits", "-l", "nodes=1:ppn=1", "-h")
    for job in ids("-N", "never-fits", "-s", "H"):
        run("qalter", "-l", "nodes=1:ppn=9999", job)
        run("qrls", job)
    array = submit(user, "-t", "1-2")
    submit(user, "-N", "dependency-never-met", "-W", f"depend=afterok:{array}")
    refused = submit(user, "-N", "scheduler-refusal")
    run("qalter", "-W", "comment=Insufficient funds", refused)
    missing = f"stagein=/tmp/in@{os.uname().nodename}:/no/such/file"
    submit(user, "-N", "stage-in-failed", "-W", missing)


def load(size, mix, user, running):
    """Adds jobs up to `size`. The faults go in the middle of those that it adds."""
    present = len(ids())
    if present != len(ids("-u", user)):
        sys.exit("This server has other users' jobs. Use a test cluster.")
    nodes = [line.split()[0] for line in run("pbsnodes", "-l", "free").splitlines()]
    while mix == "arrays" and present + _ARRAY <= size - size // 10:
        submit(user, "-N", "step", "-t", f"1-{_ARRAY}")
        present += _ARRAY
    tens = range(present, size - 9, 10)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda first: submit_ten(user, first, mix), tens[: len(tens) // 2]))
        if tens:
            _plant(user)
        list(pool.map(lambda first: submit_ten(user, first, mix), tens[len(tens) // 2 :]))
    for number in range(len(ids("-s", "R")), min(running, size // 10)):
        job = submit(user, "-l", "nodes=1,walltime=999:00:00")
        run("qrun", "-H", nodes[number % len(nodes)], job)
