"""The tensor IR: types, ops, tap tables, the text form and the reference interpreter."""
