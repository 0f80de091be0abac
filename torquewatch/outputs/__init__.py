"""What people and Prometheus see: text, JSON, metrics, logs and mail."""
