"""What an idle job must wait for before it may start, and where it may not run."""
