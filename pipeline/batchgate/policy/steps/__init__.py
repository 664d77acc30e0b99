"""Steps: their shape, their graph, and the SQL of each operation."""
