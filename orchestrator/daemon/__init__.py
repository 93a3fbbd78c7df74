"""The long-running processes, put together from the layers below."""
