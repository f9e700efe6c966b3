"""Where files and their labels are listed: folders, tables and downloads."""
