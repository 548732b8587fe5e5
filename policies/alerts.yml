# Prometheus's alerting rules for healhost. docs/guides/monitoring.md says what to do about each.
# They expect a scrape job named healhost. `page` means that nothing is healed until someone acts.
groups:
  - name: healhost
    rules:
      - alert: HealhostDown
        expr: up{job="healhost"} == 0 or healhost_serve_running == 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "healhost serve does not answer"}

      - alert: HealhostRestarting
        expr: changes(healhost_serve_start_timestamp_seconds[30m]) > 3
        labels: {severity: page}
        annotations: {summary: "healhost serve keeps starting again"}

      - alert: HealhostLedgerUnreadable
        expr: healhost_ledger_readable == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The ledger cannot be read"}

      # A host that is full of its own heals is only busy.
      - alert: HealhostShortage
        expr: >
          healhost_admission_shortage == 1
          unless sum without (step) (healhost_heals_running) > 0
        for: 30m
        labels: {severity: page}
        annotations: {summary: "No heal can start, for want of memory or disk"}

      # One alert for a forge that is down, however many repositories it has.
      - alert: HealhostForgeUnreachable
        expr: >
          time() - max without (repo) (healhost_poll_success_timestamp_seconds)
          > 3 * healhost_poll_interval_seconds
        for: 30m
        labels: {severity: page}
        annotations: {summary: "No repository has had a good poll for half an hour"}

      - alert: HealhostQueueStuck
        expr: >
          sum without (repo, state) (healhost_queue_length{state="ready"}) > 0
          unless sum without (step) (healhost_heals_running) > 0
          unless healhost_admission_shortage == 1
        for: 1h
        labels: {severity: page}
        annotations: {summary: "Incidents are ready, and no heal starts"}

      - alert: HealhostHealStuck
        expr: healhost_heal_age_seconds > 6 * 3600
        labels: {severity: page}
        annotations: {summary: "A heal has run for six hours"}

      - alert: HealhostHealsFailing
        expr: >
          sum without (outcome) (increase(healhost_heals_total{outcome="error"}[6h])) > 2.5
          unless sum without (outcome) (increase(healhost_heals_total{outcome!~"error|recorded|skipped"}[6h])) > 0
        labels: {severity: page}
        annotations: {summary: "Every recent heal ended in a fault of the host"}

      - alert: HealhostPollFailing
        expr: >
          healhost_poll_failed == 1
          and ignoring (repo) min without (repo) (healhost_poll_failed) == 0
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.repo }} cannot be polled, though others can"}

      - alert: HealhostDiskLow
        expr: healhost_disk_free_bytes / healhost_disk_size_bytes < 0.1
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "The {{ $labels.volume }} volume is over 90% full"}

      - alert: HealhostReloadRefused
        expr: healhost_config_reload_failed == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The configuration on disk was refused, so a restart would fail"}

      - alert: HealhostBreakerOpen
        expr: healhost_repo_breaker_open == 1
        labels: {severity: ticket}
        annotations: {summary: "Failed heals have stopped {{ $labels.repo }}"}

      - alert: HealhostBudgetSpent
        expr: healhost_budget_left / healhost_budget_limit < 0.05
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The host's budget of {{ $labels.budget }} is all but spent"}

      - alert: HealhostApprovalWaiting
        expr: healhost_offer_age_seconds{state="awaiting"} > 2 * 86400
        labels: {severity: ticket}
        annotations: {summary: "A fix for {{ $labels.repo }} has awaited approval for two days"}

      - alert: HealhostPublishingStuck
        expr: >
          healhost_offer_age_seconds{state=~"approved|failed"} > 3600
          unless ignoring (state) healhost_repo_paused == 1
        labels: {severity: ticket}
        annotations: {summary: "An approved fix for {{ $labels.repo }} has no pull request"}

      # Setup and checks often try the network in all innocence. A fixer is told where to go.
      - alert: HealhostFixerDenied
        expr: increase(healhost_egress_denied_total{role="fix"}[1h]) > 0
        labels: {severity: ticket}
        annotations: {summary: "A fixer's VM tried an address that it may not reach"}

      - alert: HealhostPaused
        expr: healhost_paused == 1
        for: 24h
        labels: {severity: ticket}
        annotations: {summary: "The host has been paused for a day"}

      - alert: HealhostBackupOld
        expr: time() - healhost_backup_timestamp_seconds > 2 * 86400
        for: 24h
        labels: {severity: ticket}
        annotations: {summary: "The ledger has no recent backup"}
