"""What users write: expressions, families, and the models made of them."""
