"""The bench interface, and its three implementations: hardware, a folder and a virtual bench."""
