from tests.files.support import in_a_folder_with_notes, small_blocks

__all__ = ["in_a_folder_with_notes", "small_blocks"]
