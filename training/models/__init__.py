"""The networks of the two papers, and the SigLIP 2 variant of MGA."""
