"""Drawing on frames: boxes, labels and blur. Nothing here depends on Qt."""
