"""The peers that run as processes. Each imports only what its own work needs."""
