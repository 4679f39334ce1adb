"""The HTTP server, its page, and exports for other runtimes."""
