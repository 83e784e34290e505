"""Jobs that the Coordinator starts itself: schedules and webhooks. It imports no Redis or clock."""
