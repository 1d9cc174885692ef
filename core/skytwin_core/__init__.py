"""What every package needs: geometry, files and small utilities."""
