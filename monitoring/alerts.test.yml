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
              summary: torquewatch cannot read the source jobs, and may miss stuck jobs
              runbook: docs/runbook.md#torquewatchblind

  - interval: 1m
    input_series:
      - series: 'torquewatch_paused'
        values: 1x730 stale  # the daemon dies, which does not end the pause
      - series: 'torquewatch_last_poll_timestamp_seconds'
        values: _x725 43500+60x5 stale
    alert_rule_test:
      - {alertname: TorquewatchPausedTooLong, eval_time: 11h, exp_alerts: []}
      - alertname: TorquewatchPausedTooLong
        eval_time: 12h30m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: torquewatch's repairs have been paused for 12 hours
              runbook: docs/runbook.md#torquewatchpausedtoolong

  - interval: 1m
    input_series:
      - series: 'torquewatch_due_findings{rule="never-fits",severity="warning",queue="batch",for_person="yes"}'
        values: _x6 2x30
    alert_rule_test:
      - {alertname: TorquewatchPersonNeeded, eval_time: 8m, exp_alerts: []}
      - alertname: TorquewatchPersonNeeded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: never-fits, queue: batch}
            exp_annotations:
              summary: never-fits in queue batch needs a person (2 findings)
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
          - exp_labels: {severity: page, fault: journal}
            exp_annotations:
              summary: torquewatch cannot use its journal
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

  - name: One dead daemon of several is named, until it polls again
    interval: 1m
    input_series:
      - series: 'torquewatch_last_poll_timestamp_seconds{instance="a"}'
        values: 60+60x60
      - series: 'torquewatch_last_poll_timestamp_seconds{instance="b"}'
        values: 60+60x9 stale _x29 2400+60x20
    alert_rule_test:
      - {alertname: TorquewatchAbsent, eval_time: 12m, exp_alerts: []}
      - alertname: TorquewatchAbsent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, instance: b}
            exp_annotations:
              summary: torquewatch at b is not running, or has stopped polling
              runbook: docs/runbook.md#torquewatchabsent
      - {alertname: TorquewatchAbsent, eval_time: 41m, exp_alerts: []}

  - name: A daemon that never answered is named, and other exporters are not
    interval: 1m
    input_series:
      - series: 'torquewatch_last_poll_timestamp_seconds{job="torquewatch",instance="a"}'
        values: 60+60x20
      - series: 'up{job="torquewatch",instance="a"}'
        values: 1x20
      - series: 'up{job="torquewatch",instance="b"}'
        values: 0x20
      - series: 'up{job="node",instance="c"}'
        values: 0x20
    alert_rule_test:
      - alertname: TorquewatchAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, job: torquewatch, instance: b}
            exp_annotations:
              summary: torquewatch at b is not running, or has stopped polling
              runbook: docs/runbook.md#torquewatchabsent

  - name: The only daemon dies, and pages once
    interval: 1m
    input_series:
      - series: 'torquewatch_last_poll_timestamp_seconds{instance="a"}'
        values: 60+60x9 stale
    alert_rule_test:
      - alertname: TorquewatchAbsent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations:
              summary: torquewatch at a is not running, or has stopped polling
              runbook: docs/runbook.md#torquewatchabsent

  - name: Nothing is scraped, and the site has its own address for the runbook
    interval: 1m
    external_labels: {torquewatch_runbook: 'https://wiki.example.org/runbook'}
    input_series:
      - series: 'up{job="node"}'
        values: 1x10
    alert_rule_test:
      - alertname: TorquewatchAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: torquewatch is not running, or has stopped polling
              runbook: https://wiki.example.org/runbook#torquewatchabsent

  - name: What is critical pages, a warning makes a ticket, and each names its node
    interval: 1m
    input_series:
      - series: 'torquewatch_due_findings{rule="black-hole-node",severity="critical",node="node07",for_person="yes"}'
        values: 1x5 stale
      - series: 'torquewatch_due_findings{rule="black-hole-node",severity="critical",node="node07",for_person="no"}'
        values: _x6 1x10 stale
      - series: 'torquewatch_due_findings{rule="no-usable-node",severity="critical",for_person="yes"}'
        values: 1x16 stale
      - series: 'torquewatch_due_findings{rule="scheduler-stalled",severity="critical",for_person="yes"}'
        values: 1x20
      - series: 'torquewatch_due_findings{rule="node-down",severity="warning",node="node02",for_person="yes"}'
        values: 1x20
      - series: 'torquewatch_due_findings{rule="stage-in-failed",severity="warning",queue="batch",for_person="no"}'
        values: 1x20
      - series: 'torquewatch_notes{rule="held-for-weeks"}'
        values: 9x20
    alert_rule_test:
      - {alertname: TorquewatchCritical, eval_time: 1m, exp_alerts: []}
      - alertname: TorquewatchCritical
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, rule: black-hole-node, node: node07}
            exp_annotations:
              summary: black-hole-node on node node07 is critical
              runbook: docs/runbook.md#torquewatchcritical
          - exp_labels: {severity: page, rule: no-usable-node}
            exp_annotations:
              summary: no-usable-node is critical
              runbook: docs/runbook.md#torquewatchcritical
      - alertname: TorquewatchPersonNeeded
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: node-down, node: node02}
            exp_annotations:
              summary: node-down on node node02 needs a person
              runbook: docs/runbook.md#torquewatchpersonneeded
      - {alertname: TorquewatchCritical, eval_time: 18m, exp_alerts: []}

  - name: A stalled scheduler does not page where the site made it a warning
    interval: 1m
    input_series:
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="tell"}'
        values: 1x20
      - series: 'torquewatch_due_findings{rule="scheduler-stalled",severity="warning",for_person="yes"}'
        values: 1x20
    alert_rule_test:
      - {alertname: TorquewatchSchedulerStalled, eval_time: 15m, exp_alerts: []}
      - alertname: TorquewatchPersonNeeded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: scheduler-stalled}
            exp_annotations:
              summary: scheduler-stalled needs a person
              runbook: docs/runbook.md#torquewatchpersonneeded

  - name: A NaN beside a known fault resolves nothing
    interval: 1m
    input_series:
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="tell"}'
        values: 1x40 0x5
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="wait"}'
        values: 0x15 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN 0x5
    alert_rule_test:
      - alertname: TorquewatchSchedulerStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page, rule: scheduler-stalled}
            exp_annotations:
              summary: The scheduler does not answer, is paused, or starts no jobs
              runbook: docs/runbook.md#torquewatchschedulerstalled
      - {alertname: TorquewatchSchedulerStalled, eval_time: 42m, exp_alerts: []}

  - name: The daemon restarts while pbs_server is down, and so has no numbers for the cluster
    interval: 1m
    input_series:
      - series: 'torquewatch_source_up{source="jobs"}'
        values: 1x15 0x24 1x5
      - series: 'torquewatch_source_up{source="nodes"}'
        values: 1x15 0x24 1x5
      - series: 'torquewatch_nodes{state="down"}'
        values: 8x15 stale _x24 0x5
      - series: 'torquewatch_nodes{state="free"}'
        values: 12x15 stale _x24 20x5
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="tell"}'
        values: 1x15 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN 0x5
      - series: 'torquewatch_due_findings{rule="black-hole-node",severity="critical",node="node07",for_person="yes"}'
        values: 1x15 stale
      - series: 'torquewatch_due_findings{rule="node-down",severity="warning",node="node02",for_person="yes"}'
        values: 1x15 stale
    alert_rule_test:
      - alertname: TorquewatchManyNodesDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: Many nodes are down
              runbook: docs/runbook.md#torquewatchmanynodesdown
      - alertname: TorquewatchSchedulerStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page, rule: scheduler-stalled}
            exp_annotations:
              summary: The scheduler does not answer, is paused, or starts no jobs
              runbook: docs/runbook.md#torquewatchschedulerstalled
      - alertname: TorquewatchCritical
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page, rule: black-hole-node, node: node07}
            exp_annotations:
              summary: black-hole-node on node node07 is critical
              runbook: docs/runbook.md#torquewatchcritical
      - alertname: TorquewatchPersonNeeded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: node-down, node: node02}
            exp_annotations:
              summary: node-down on node node02 needs a person
              runbook: docs/runbook.md#torquewatchpersonneeded
      - {alertname: TorquewatchManyNodesDown, eval_time: 41m, exp_alerts: []}
      - {alertname: TorquewatchSchedulerStalled, eval_time: 41m, exp_alerts: []}
      - {alertname: TorquewatchCritical, eval_time: 41m, exp_alerts: []}
      - {alertname: TorquewatchPersonNeeded, eval_time: 41m, exp_alerts: []}

  - name: A dead daemon resolves no alert; its first poll afterwards does
    interval: 1m
    input_series:
      - series: 'torquewatch_last_poll_timestamp_seconds'
        values: 60+60x20 stale _x23 0x4 3000+60x5
      - series: 'torquewatch_source_up{source="rights"}'
        values: 0x20 stale _x28 1x5
      - series: 'torquewatch_due_findings{rule="black-hole-node",severity="critical",node="node07",for_person="yes"}'
        values: 1x20 stale
      - series: 'torquewatch_due_findings{rule="node-down",severity="warning",node="node02",for_person="yes"}'
        values: 1x20 stale
      - series: 'torquewatch_rule_stopped{rule="rm-failure"}'
        values: 1x20 stale _x23 0x10
      - series: 'torquewatch_config_up'
        values: 0x20 stale _x28 1x5
      - series: 'torquewatch_budget_remaining{word="purge"}'
        values: 0x20 stale _x28 5x5
      - series: 'torquewatch_budget_limit{word="purge"}'
        values: 5x20 stale _x28 5x5
      - series: 'torquewatch_nodes{state="down"}'
        values: 8x20 stale _x28 0x5
      - series: 'torquewatch_faults{rule="scheduler-stalled",decision="tell"}'
        values: 1x20 stale _x28 0x5
    alert_rule_test:
      - alertname: TorquewatchBlind
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page, source: rights}
            exp_annotations:
              summary: torquewatch cannot read the source rights, and may miss stuck jobs
              runbook: docs/runbook.md#torquewatchblind
      - alertname: TorquewatchCritical
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page, rule: black-hole-node, node: node07}
            exp_annotations:
              summary: black-hole-node on node node07 is critical
              runbook: docs/runbook.md#torquewatchcritical
      - alertname: TorquewatchPersonNeeded
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: ticket, rule: node-down, node: node02}
            exp_annotations:
              summary: node-down on node node02 needs a person
              runbook: docs/runbook.md#torquewatchpersonneeded
      - alertname: TorquewatchRepairsFailing
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page, rule: rm-failure}
            exp_annotations:
              summary: torquewatch's repairs keep failing, so the rule rm-failure has stopped
              runbook: docs/runbook.md#torquewatchrepairsfailing
      - alertname: TorquewatchCannotRepair
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page, fault: config}
            exp_annotations:
              summary: torquewatch refused a new config
              runbook: docs/runbook.md#torquewatchcannotrepair
      - alertname: TorquewatchBudgetSpent
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: ticket, word: purge}
            exp_annotations:
              summary: The hourly budget for purge is spent, or nearly spent
              runbook: docs/runbook.md#torquewatchbudgetspent
      - alertname: TorquewatchManyNodesDown
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: Many nodes are down
              runbook: docs/runbook.md#torquewatchmanynodesdown
      - alertname: TorquewatchSchedulerStalled
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: page, rule: scheduler-stalled}
            exp_annotations:
              summary: The scheduler does not answer, is paused, or starts no jobs
              runbook: docs/runbook.md#torquewatchschedulerstalled
      - {alertname: TorquewatchBlind, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchCritical, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchPersonNeeded, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchRepairsFailing, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchCannotRepair, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchBudgetSpent, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchManyNodesDown, eval_time: 50m, exp_alerts: []}
      - {alertname: TorquewatchSchedulerStalled, eval_time: 50m, exp_alerts: []}
