"""The standard tables of the query commands, laid out as HTCondor's are, because scripts parse them."""
