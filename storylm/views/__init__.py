"""Everything drawn: tables, plots and the report."""
