"""The long-running process: its loop, log, metrics, mail and systemd."""
