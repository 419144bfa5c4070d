"""The coordinator: it asks the engine for good rules, builds lists, and selects and certifies one."""
