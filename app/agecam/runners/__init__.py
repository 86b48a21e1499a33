"""Drive sources through the pipeline and into sinks, as a batch run or a live session."""
