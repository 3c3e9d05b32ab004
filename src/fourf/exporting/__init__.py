"""Files for modulators, printers and mask shops, and masks that were made elsewhere."""
