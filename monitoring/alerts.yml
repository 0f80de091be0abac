# Each alert has a section of the same name in docs/runbook.md.
groups:
  - name: torquewatch
    rules:
      - alert: TorquewatchAbsent
        expr: >-
          absent(torquewatch_last_poll_timestamp_seconds)
          or time() - torquewatch_last_poll_timestamp_seconds
            > 2 * torquewatch_poll_delay_seconds + 300
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "torquewatch is not running, or has stopped polling"
          runbook: docs/runbook.md#torquewatchabsent

      - alert: TorquewatchBlind
        expr: >-
          torquewatch_source_up{source!="scheduler"} == 0
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "torquewatch cannot read part of the cluster's state, and may miss stuck jobs"
          runbook: docs/runbook.md#torquewatchblind

      - alert: TorquewatchPausedTooLong
        expr: torquewatch_paused == 1
        for: 12h
        labels:
          severity: ticket
        annotations:
          summary: "torquewatch's repairs have been paused for 12 hours"
          runbook: docs/runbook.md#torquewatchpausedtoolong

      - alert: TorquewatchPersonNeeded
        expr: torquewatch_waiting_for_person > 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "Findings of the rule {{ $labels.rule }} that need a person: {{ $value }}"
          runbook: docs/runbook.md#torquewatchpersonneeded

      - alert: TorquewatchRepairsFailing
        expr: >-
          torquewatch_rule_stopped == 1
          or sum without (action, outcome) (increase(torquewatch_repairs_total{outcome="failed"}[1h])) >= 3
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "torquewatch's repairs keep failing"
          runbook: docs/runbook.md#torquewatchrepairsfailing

      - alert: TorquewatchCannotRepair
        expr: torquewatch_journal_up == 0 or torquewatch_config_up == 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "torquewatch cannot use its journal, or refused a new config"
          runbook: docs/runbook.md#torquewatchcannotrepair

      - alert: TorquewatchBudgetSpent
        expr: >-
          torquewatch_budget_remaining <= floor(torquewatch_budget_limit / 10)
          and torquewatch_budget_limit > 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "The hourly budget for {{ $labels.word }} is spent, or nearly spent"
          runbook: docs/runbook.md#torquewatchbudgetspent

      - alert: TorquewatchManyNodesDown
        expr: >-
          sum without (state) (torquewatch_nodes{state="down"}) >= 3
          and sum without (state) (torquewatch_nodes{state="down"})
            > 0.2 * sum without (state) (torquewatch_nodes)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} nodes are down"
          runbook: docs/runbook.md#torquewatchmanynodesdown

      - alert: TorquewatchSchedulerStalled
        expr: >-
          sum without (decision) (torquewatch_faults{rule="scheduler-stalled"}) > 0
        for: 10m
        labels:
          severity: page
        annotations:
          summary: "The scheduler does not answer, is paused, or starts no jobs"
          runbook: docs/runbook.md#torquewatchschedulerstalled
