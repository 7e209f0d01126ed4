"""Ads as the query commands print them: tables, -af, -format, -print-format, -long, -json and -xml."""
