"""The table, which every array, frame, file and topic becomes, and the kinds of its columns."""
