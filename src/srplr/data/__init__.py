"""Files and frames to sequences of item codes; splits; batches."""
