"""`zach-keras serve`: one model over HTTP. It needs the `serve` extra."""
