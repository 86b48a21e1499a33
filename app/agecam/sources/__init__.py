"""Inputs: cameras, network streams, video files, images and directories."""
