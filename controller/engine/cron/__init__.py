"""The rules of CronWorkflows."""
