"""The messages between daemons and tools, their encoding, and the transport that carries them."""
