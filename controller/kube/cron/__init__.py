"""CronWorkflow objects and their runs."""
