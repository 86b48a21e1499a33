"""Visit counting, uptime, aggregation and reports."""
