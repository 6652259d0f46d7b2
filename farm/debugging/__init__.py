"""The first hour of debugging one case: explaining it, running it again, making it small."""
