"""Train the crop network, which gives a face crop an appearance embedding and a face score."""
