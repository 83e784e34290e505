"""Analysis of plans and schedules: graphs, references and cron times. It imports no Redis."""
