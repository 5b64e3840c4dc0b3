"""Dense vectors: their trainers and their files."""
