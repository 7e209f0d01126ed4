"""What users write and read: submit descriptions, DAG files, the event log."""
