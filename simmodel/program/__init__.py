"""Worker programs: operations, scripts, schedules, collectives and the training loop."""
