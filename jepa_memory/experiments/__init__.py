"""The train and evaluate jobs, with their reports and plots."""
