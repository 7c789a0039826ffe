"""What people read: pages, figures, tables for the terminal, and output files."""
