"""The commands' jobs. These modules are slow to import, so a command loads only those that it needs."""
