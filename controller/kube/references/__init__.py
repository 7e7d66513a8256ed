"""Reading the objects that a Workflow refers to: WorkflowTemplates, ConfigMaps and its artifact repository."""
