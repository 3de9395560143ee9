"""What Hi-C adds to the engine: options, filters, modes, targets and the result."""
