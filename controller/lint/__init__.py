"""What is wrong with a Workflow, found before it runs."""
