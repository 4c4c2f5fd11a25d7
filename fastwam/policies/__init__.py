"""What acts: a policy's spec, its preprocessing and its networks, and how it is stored."""
