"""What every method stands on: kernels, ragged arrays, settings, model folders and errors."""
