"""The networks of the tasks: a backbone with layers on top of it."""
