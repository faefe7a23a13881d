"""What a run keeps: its folder, its checkpoint and its log."""
