"""Why an idle job matches no machine, or is not taken by those that it matches."""
