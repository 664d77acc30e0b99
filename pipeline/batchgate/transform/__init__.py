"""Run the steps on a batch, between the load and the gate."""
