"""Work from a job's record: play it back, or fork it."""
