# Cases for policies/alerts.yml. Each asks for all that fires, so an alert too many fails it too.
rule_files: [../../../policies/alerts.yml]
evaluation_interval: 5m
tests:
  - name: a restart wakes nobody, and an outage does
    interval: 5m
    input_series:
      - {series: 'up{job="healhost"}', values: 1 0 1 0+0x9}
    promql_expr_test:
      - expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})'
        eval_time: 20m
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="HealhostDown",job="healhost"}', value: 1}

  - name: a text file that tells of no serve is an outage
    interval: 5m
    input_series:
      - {series: 'healhost_serve_running{job="healhost"}', values: 0+0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="HealhostDown",job="healhost"}', value: 1}

  - name: a crash loop
    interval: 5m
    input_series:
      - {series: 'healhost_serve_start_timestamp_seconds{job="healhost"}', values: 1+1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HealhostRestarting",job="healhost"}', value: 1}

  - name: a damaged ledger, and a refused reload
    interval: 5m
    input_series:
      - {series: 'healhost_ledger_readable{job="healhost"}', values: 0+0x9}
      - {series: 'healhost_config_reload_failed{job="healhost"}', values: 1+0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HealhostLedgerUnreadable",job="healhost"}', value: 1}
          - {labels: '{alertname="HealhostReloadRefused",job="healhost"}', value: 1}

  - name: a shortage is not also a stuck queue
    interval: 5m
    input_series:
      - {series: 'healhost_admission_shortage{job="healhost"}', values: 1+0x20}
      - {series: 'healhost_queue_length{job="healhost",repo="a",state="ready"}', values: 1+0x20}
      - {series: 'healhost_disk_free_bytes{job="healhost",volume="state"}', values: 9+0x20}
      - {series: 'healhost_disk_size_bytes{job="healhost",volume="state"}', values: 100+0x20}
      - {series: 'healhost_disk_free_bytes{job="healhost",volume="sandbox"}', values: 11+0x20}
      - {series: 'healhost_disk_size_bytes{job="healhost",volume="sandbox"}', values: 100+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="HealhostShortage",job="healhost"}', value: 1}
          - {labels: '{alertname="HealhostDiskLow",job="healhost",volume="state"}', value: 1}

  - name: a busy host is not short
    interval: 5m
    input_series:
      - {series: 'healhost_admission_shortage{job="healhost"}', values: 1+0x20}
      - {series: 'healhost_heals_running{job="healhost",step="fix"}', values: 1+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 90m}

  - name: a queue is stuck only while nothing runs
    interval: 5m
    input_series:
      - {series: 'healhost_queue_length{job="healhost",repo="a",state="ready"}', values: 1+0x30 0+0x20}
      - {series: 'healhost_queue_length{job="healhost",repo="a",state="held"}', values: 1+0x50}
      - {series: 'healhost_heals_running{job="healhost",step="fix"}', values: 1+0x14 0+0x35}
    promql_expr_test:
      - {expr: *firing, eval_time: 130m}
      - expr: *firing
        eval_time: 135m
        exp_samples:
          - {labels: '{alertname="HealhostQueueStuck",job="healhost"}', value: 1}
      - {expr: *firing, eval_time: 250m}

  - name: a heal that never ends
    interval: 5m
    input_series:
      - {series: 'healhost_heal_age_seconds{job="healhost"}', values: 21000+300x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HealhostHealStuck",job="healhost"}', value: 1}

  - name: a forge that is down is one alert
    interval: 5m
    input_series:
      - {series: 'healhost_poll_interval_seconds{job="healhost"}', values: 60+0x20}
      - {series: 'healhost_poll_success_timestamp_seconds{job="healhost",repo="a"}', values: 0+0x20}
      - {series: 'healhost_poll_failed{job="healhost",repo="a"}', values: 1+0x20}
      - {series: 'healhost_poll_success_timestamp_seconds{job="healhost",repo="b"}', values: 0+0x20}
      - {series: 'healhost_poll_failed{job="healhost",repo="b"}', values: 1+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m}
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="HealhostForgeUnreachable",job="healhost"}', value: 1}

  - name: one repository that is lost wakes nobody
    interval: 5m
    input_series:
      - {series: 'healhost_poll_interval_seconds{job="healhost"}', values: 60+0x20}
      - {series: 'healhost_poll_success_timestamp_seconds{job="healhost",repo="a"}', values: 0+0x20}
      - {series: 'healhost_poll_failed{job="healhost",repo="a"}', values: 1+0x20}
      - {series: 'healhost_poll_success_timestamp_seconds{job="healhost",repo="b"}', values: 0+300x20}
      - {series: 'healhost_poll_failed{job="healhost",repo="b"}', values: 0+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 55m}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="HealhostPollFailing",job="healhost",repo="a"}', value: 1}

  - name: three errors, until a heal ends otherwise
    interval: 5m
    input_series:
      - {series: 'healhost_heals_total{job="healhost",outcome="error"}', values: 0+0x80 1 2 2 3+0x9}
      - {series: 'healhost_heals_total{job="healhost",outcome="no-fix"}', values: 0+0x85 1+0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 415m}
      - expr: *firing
        eval_time: 420m
        exp_samples:
          - {labels: '{alertname="HealhostHealsFailing",job="healhost"}', value: 1}
      - {expr: *firing, eval_time: 430m}

  - name: a breaker, and a budget
    interval: 5m
    input_series:
      - {series: 'healhost_repo_breaker_open{job="healhost",repo="a"}', values: 0 1+0x9}
      - {series: 'healhost_budget_left{job="healhost",budget="tokens"}', values: 4+0x9}
      - {series: 'healhost_budget_limit{job="healhost",budget="tokens"}', values: 100+0x9}
      - {series: 'healhost_budget_left{job="healhost",budget="heals"}', values: 1+0x9}
      - {series: 'healhost_budget_limit{job="healhost",budget="heals"}', values: 10+0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HealhostBreakerOpen",job="healhost",repo="a"}', value: 1}
          - {labels: '{alertname="HealhostBudgetSpent",job="healhost",budget="tokens"}', value: 1}

  - name: offers that wait, unless for a pause
    interval: 5m
    input_series:
      - {series: 'healhost_offer_age_seconds{job="healhost",repo="a",state="awaiting"}', values: 172800+300x9}
      - {series: 'healhost_offer_age_seconds{job="healhost",repo="a",state="failed"}', values: 3600+300x9}
      - {series: 'healhost_offer_age_seconds{job="healhost",repo="b",state="approved"}', values: 3600+300x9}
      - {series: 'healhost_repo_paused{job="healhost",repo="a"}', values: 0+0x9}
      - {series: 'healhost_repo_paused{job="healhost",repo="b"}', values: 1+0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="HealhostApprovalWaiting",job="healhost",repo="a",state="awaiting"}', value: 1}
          - {labels: '{alertname="HealhostPublishingStuck",job="healhost",repo="a",state="failed"}', value: 1}

  - name: only a fixer's denied address is news
    interval: 5m
    input_series:
      - {series: 'healhost_egress_denied_total{job="healhost",role="verify"}', values: 0+5x30}
      - {series: 'healhost_egress_denied_total{job="healhost",role="fix"}', values: 7 7 7 8+0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HealhostFixerDenied",job="healhost",role="fix"}', value: 1}
      - {expr: *firing, eval_time: 90m}

  - name: a forgotten pause, and an old backup
    interval: 5m
    input_series:
      - {series: 'healhost_paused{job="healhost"}', values: 1+0x300 0+0x600}
      - {series: 'healhost_backup_timestamp_seconds{job="healhost"}', values: 0+0x900}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h}
      - expr: *firing
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="HealhostPaused",job="healhost"}', value: 1}
      - {expr: *firing, eval_time: 71h}
      - expr: *firing
        eval_time: 73h
        exp_samples:
          - {labels: '{alertname="HealhostBackupOld",job="healhost"}', value: 1}
