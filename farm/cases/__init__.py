"""Case files in, frozen cases out. Nothing here imports torch."""
