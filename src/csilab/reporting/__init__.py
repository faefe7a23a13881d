"""Tables, costs and figures."""
