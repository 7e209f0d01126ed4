"""Messages, their encoding, the links that carry them, and file transfer."""
