# promtool test rules monitoring/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: 'torquewatch_last_poll_timestamp_seconds'
        values: 0+60x20 1200x30
      - series: 'torquewatch_poll_delay_seconds'
        values: 60x50
    alert_rule_test:
      - {alertname: TorquewatchAbsent, eval_time: 25m, exp_alerts: []}
      - alertname: TorquewatchAbsent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: torquewatch is not running, or has stopped polling
              runbook: docs/runbook.md#torquewatchabsent

  - interval: 1m
    input_series:
      - series: 'torquewatch_source_up{source="jobs"}'
        values: 1x5 0x30
      - series: 'torquewatch_source_up{source="scheduler"}'
        values: 0x35
    alert_rule_test:
      - {alertname: TorquewatchBlind, eval_time: 12m, exp_alerts: []}
      - alertname: TorquewatchBlind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, source: jobs}
            exp_annotations:
              summary: torquewatch cannot read part of the cluster's state, and may miss stuck jobs
              runbook: docs/runbook.md#torquewatchblind

  - interval: 1m
    input_series:
      - series: 'torquewatch_paused'
        values: 1x800
    alert_rule_test:
      - {alertname: TorquewatchPausedTooLong, eval_time: 11h, exp_alerts: []}
      - alertname: TorquewatchPausedTooLong
        eval_time: 13h
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: torquewatch's repairs have been paused for 12 hours
              runbook: docs/runbook.md#torquewatchpausedtoolong

  - interval: 1m
    input_series:
      - series: 'torquewatch_waiting_for_person{rule="never-fits"}'
        values: 0x5 2x30
    alert_rule_test:
      - {alertname: TorquewatchPersonNeeded, eval_time: 8m, exp_alerts: []}
      - alertname: TorquewatchPersonNeeded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: never-fits}
            exp_annotations:
              summary: "Findings of the rule never-fits that need a person: 2"
              runbook: docs/runbook.md#torquewatchpersonneeded

  - interval: 1m
    input_series:
      - series: 'torquewatch_repairs_total{action="hold",outcome="failed"}'
        values: 0x10 1x10 4x20
      - series: 'torquewatch_repairs_total{action="hold",outcome="worked"}'
        values: 0+5x42
    alert_rule_test:
      - {alertname: TorquewatchRepairsFailing, eval_time: 15m, exp_alerts: []}
      - alertname: TorquewatchRepairsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: torquewatch's repairs keep failing
              runbook: docs/runbook.md#torquewatchrepairsfailing

  - interval: 1m
    input_series:
      - series: 'torquewatch_journal_up'
        values: 1x5 0x30
      - series: 'torquewatch_config_up'
        values: 1x35
    alert_rule_test:
      - {alertname: TorquewatchCannotRepair, eval_time: 8m, exp_alerts: []}
      - alertname: TorquewatchCannotRepair
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: torquewatch cannot use its journal, or refused a new config
              runbook: docs/runbook.md#torquewatchcannotrepair

  - interval: 1m
    input_series:
      - series: 'torquewatch_budget_remaining{word="purge"}'
        values: 1x10 0x30
      - series: 'torquewatch_budget_limit{word="purge"}'
        values: 5x40
      - series: 'torquewatch_budget_remaining{word="delete"}'
        values: 0x40
      - series: 'torquewatch_budget_limit{word="delete"}'
        values: 0x40
    alert_rule_test:
      - {alertname: TorquewatchBudgetSpent, eval_time: 10m, exp_alerts: []}
      - alertname: TorquewatchBudgetSpent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, word: purge}
            exp_annotations:
              summary: The hourly budget for purge is spent, or nearly spent
              runbook: docs/runbook.md#torquewatchbudgetspent

  - interval: 1m
    input_series:
      - series: 'torquewatch_nodes{state="down"}'
        values: 3x10 8x30
      - series: 'torquewatch_nodes{state="free"}'
        values: 17x10 12x30
    alert_rule_test:
      - {alertname: TorquewatchManyNodesDown, eval_time: 10m, exp_alerts: []}
      - alertname: TorquewatchManyNodesDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: 8 nodes are down
              runbook: docs/runbook.md#torquewatchmanynodesdown

  - interval: 1m
    input_series:
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="wait"}'
        values: 0x5 1x4 0x30
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="tell"}'
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: TorquewatchSchedulerStalled, eval_time: 12m, exp_alerts: []}
      - alertname: TorquewatchSchedulerStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: page, rule: scheduler-stalled}
            exp_annotations:
              summary: The scheduler does not answer, is paused, or starts no jobs
              runbook: docs/runbook.md#torquewatchschedulerstalled
