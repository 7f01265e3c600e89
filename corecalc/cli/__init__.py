"""The command: its flags, printed output and progress bars."""
