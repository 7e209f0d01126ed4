"""Claims on the node's slots, the runs on them, and the machine policy that governs both."""
