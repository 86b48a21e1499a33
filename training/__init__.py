"""Training, fine-tuning and export of agecam's age and gender models."""
