"""Jobs that the Coordinator starts itself: schedules and webhooks. As pure as the scheduler."""
