"""The loop that runs each CronWorkflow."""
