"""Where to search next: allocations of effort, and routes."""
