"""Files and frames in, typed tables out. The only package that knows pandas or file formats."""
