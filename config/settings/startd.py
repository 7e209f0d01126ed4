"""The startd: a node's slots, machine policy and sandboxes."""
