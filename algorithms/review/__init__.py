"""The review's methods, each as its listing reads."""
