"""Dataset readers, packed datasets, sampling and augmentation."""
