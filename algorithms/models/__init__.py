"""What is learned. A model knows rows and parameters, and nothing of a network."""
