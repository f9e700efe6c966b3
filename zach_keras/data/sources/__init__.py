"""Where items and their labels are listed: folders, tables, arrays and catalogues."""
