"""The cluster day: an armed daemon on real TORQUE and Maui, judged from outside.

site      the cluster and its settings        workload  what users submit, and do about it
daemon    the daemon, its log and commands    faults    crashes, partitions, drains, restarts
people    owners' and administrators' acts    day       the schedule, and the loop that runs it
truth     what the driver knows
changes   was each command right?             counts    what each look at the cluster shows
"""
