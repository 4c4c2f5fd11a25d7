"""Tables, intervals and figures over finished runs."""
