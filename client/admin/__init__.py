"""Starting, stopping and changing pools."""
