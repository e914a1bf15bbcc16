"""Records, cleaned and coded."""
